"""Joining a job, and leaving it when the program ends."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _native
from ._errors import Error
from ._native import Communicator

_world: Communicator | None = None
_joining = threading.Lock()
_watched_process: int | None = None
# What must be done before the jobs are left, such as stopping threads that make calls.
before_exit: list[Callable[[], None]] = []


def init(mpi_comm: Any = None) -> Communicator:
    """Joins a job, and returns the communicator of all its ranks. All of them must call it.

    Given an mpi4py communicator, it makes a new job of those ranks. Otherwise the job is the launcher's, or this process
    alone, and later calls return the same communicator until it is closed. Settings come from the FABCOLL_* variables.
    """
    global _world
    if mpi_comm is not None:
        return _join_through_mpi(mpi_comm)
    with _joining:
        if _world is None or _world.closed or _watched_process != os.getpid():
            _world = _join_launched()
        return _world


def _join_launched() -> Communicator:
    if _world is not None and not _world.closed and _world.size > 1:
        raise RuntimeError("a forked child cannot join its parent's job again; make the calls in the parent")
    # A running MPI has the connection to the launcher.
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        return _join_through_mpi(mpi.COMM_WORLD)
    watch_exit()
    return _native.join_launched()


def _join_through_mpi(comm: Any) -> Communicator:
    mpi = sys.modules.get("mpi4py.MPI")
    if not mpi or not isinstance(comm, mpi.Comm):
        raise TypeError(f"init takes an mpi4py communicator or nothing, not {type(comm).__name__}")
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise ValueError("MPI is not running; call fabcoll.init between MPI.Init and MPI.Finalize")
    if comm == mpi.COMM_NULL or comm.Is_inter():
        raise ValueError("the MPI communicator is null or an intercommunicator")
    rank, size = comm.Get_rank(), comm.Get_size()

    def gather(mine: bytes) -> bytes:
        return b"".join(comm.gather(mine) or [])

    def scatter(blocks: bytes) -> bytes:
        return bytes(comm.scatter(cut(blocks, size) if rank == 0 else None))

    watch_exit()
    # MPI_Finalize runs before the C library's exit handlers, and would wait for ranks that wait for this one.
    return _native.join_through_root(rank, size, gather, scatter, closes_early=True)


def cut(blocks: bytes, count: int) -> list[bytes]:
    length = len(blocks) // count
    return [blocks[index * length : (index + 1) * length] for index in range(count)]


def watch_exit() -> None:
    """Has the end of this process tell the other ranks how it ended."""
    global _watched_process
    if _watched_process == os.getpid():
        return
    _watched_process = os.getpid()
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() and multiprocessing.get_start_method(True) != "spawn":
        from multiprocessing.util import Finalize

        # A forked worker ends with os._exit, which its peers would take for a death.
        Finalize(None, lambda: _leave(sys.exception(), closes_all=True), exitpriority=-100)


def is_failure(error: BaseException | None) -> bool:
    return error is not None and not (isinstance(error, SystemExit) and not error.code)


def _leave(error: BaseException | None, closes_all: bool) -> None:
    for step in before_exit:
        step()
    try:
        _native.leave_all(f"it raised {error!r}" if is_failure(error) else None, closes_all)
    except Error as failure:
        print(f"fabcoll: {failure}", file=sys.stderr)


# Registered on import, so that the program's own handlers, which come later, run first and can still make calls.
@atexit.register
def _leave_at_exit() -> None:
    error = getattr(sys, "last_value", None)
    # A prompt and pytest also record exceptions there, which they have caught. Only an uncaught one has passed
    # through the outermost frame.
    traceback = getattr(sys, "last_traceback", None)
    is_uncaught = not hasattr(sys, "ps1") and traceback is not None and _is_outermost(traceback.tb_frame)
    _leave(error if is_uncaught else None, closes_all=False)


def _is_outermost(frame: Any) -> bool:
    return frame.f_back is None and frame.f_globals.get("__name__") in ("__main__", "runpy")
