"""Calls in flight, as PyTorch's Work and futures."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._errors import Error
from .._job import before_exit
from .._native import Communicator, Request
from ._tensors import Finish

# For how long the thread of the futures waits for the oldest call before it looks at the others, in seconds.
_TURN = 0.005


def backend_error(name: str, cause: object) -> Exception:
    return dist.DistBackendError(f"fabcoll {name}: {cause}")


class Backlog:
    """A group's calls that nobody has seen end."""

    def __init__(self, communicator: Communicator, timeout: float) -> None:
        self.communicator, self.timeout = communicator, timeout
        self.works: OrderedDict[Work, None] = OrderedDict()

    def add(self, work: "Work") -> None:
        # Each new call retires old ones, so a program that never waits holds few. One that still runs goes to the back.
        while self.works:
            try:
                oldest = self.works.popitem(last=False)[0]
            except KeyError:
                break
            if any(request._is_running() for request in oldest._requests) or not oldest._advance(0):
                self.works[oldest] = None
                break
        self.works[work] = None

    def collectives(self) -> list["Work"]:
        return [work for work in list(self.works) if work._peer is None]


class Work(dist.Work):
    """Some started calls, and what is left to do when they are over."""

    def __init__(
        self,
        backlog: Backlog,
        name: str,
        requests: Sequence[Request],
        result: list[Tensor],
        finishes: Sequence[Finish | None] = (),
        timeout: float | None = None,
        peer: int | None = None,
    ) -> None:
        super().__init__()
        self._backlog, self._name, self._requests, self._result = backlog, name, requests, result
        self._finishes, self._peer = finishes, peer
        self._timeout = backlog.timeout if timeout is None else timeout
        self._lock = threading.Lock()
        self._is_over = False
        self._error: Exception | None = None
        self._promise: Any = None
        self._future: Any = None
        backlog.add(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """After a `timeout` of its own the call goes on. The group's timeout ends the job, as nothing can cancel a call."""
        if not self._advance(timeout.total_seconds() if timeout else self._timeout):
            if timeout:
                raise backend_error(self._name, f"the wait timed out after {timeout.total_seconds():g} s")
            self._time_out()
        if self._promise is not None:
            self._resolve()
        if self._error:
            raise self._error
        return True

    def synchronize(self) -> None:
        """There are no streams to wait for."""

    def is_completed(self) -> bool:
        return self._advance(0)

    def is_success(self) -> bool:
        self._advance(0)
        return self._error is None

    def exception(self) -> Any:
        self._advance(0)
        return self._error

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def source_rank(self) -> int:
        if self._peer is None:
            raise ValueError(f"{self._name} has no source rank")
        return self._peer

    _source_rank = source_rank

    def get_future(self) -> Any:
        with self._lock:
            if self._future is not None:
                return self._future
            self._promise = torch.futures.Future()
            # C++ would take an exception that Python has set for the value. One that a callback raises is an error there.
            self._future = self._promise.then(lambda promise: promise.value())
        # A callback may wait for this future, while its thread is the one that would complete it.
        if _resolver.is_this_thread() and not self._advance(self._timeout):
            self._time_out()
        if self._advance(0):
            self._resolve()
        else:
            _resolver.add(self)
        return self._future

    def _advance(self, seconds: float, is_in_background: bool = False) -> bool:
        """Says whether the calls have ended, one way or the other, after waiting for each for at most `seconds`."""
        if self._is_over:
            return True
        try:
            for request in self._requests:
                if not (seconds and request._wait(seconds, is_in_background) or request.test()):
                    return False
        except Error as cause:
            self._end(backend_error(self._name, cause), cause)
        else:
            self._end(None)
        return True

    def _time_out(self) -> None:
        cause = f"timed out after {self._timeout:g} s"
        error = backend_error(self._name, f"{cause}; a rank is late, or made another call")
        with self._lock:
            if self._is_over:
                return
            self._error = error
        self._backlog.communicator.abort(f"its {self._name} {cause}")
        self._end(error)

    def _end(self, error: Exception | None, cause: Exception | None = None) -> None:
        with self._lock:
            if self._is_over:
                return
            if error:
                error.__cause__ = cause
                self._error = self._error or error
            try:
                for finish in self._finishes:
                    if finish and not self._error:
                        with torch.inference_mode():
                            finish()
            except Exception as failure:  # noqa: BLE001  (whoever waits gets it)
                self._error = failure
            self._is_over, self._requests, self._finishes = True, (), ()
        self._backlog.works.pop(self, None)

    def _resolve(self) -> None:
        with self._lock:
            promise, self._promise = self._promise, None
        if promise is not None and self._error:
            promise.set_exception(self._error)
        elif promise is not None:
            promise.set_result(self._result)


class _Resolver:
    """The thread that completes futures, and so runs their callbacks. PyTorch waits for a future without telling us."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._deadlines: dict[Work, float] = {}
        self._thread: threading.Thread | None = None

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def add(self, work: Work) -> None:
        with self._changed:
            self._deadlines[work] = time.monotonic() + work._timeout
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="fabcoll-futures", daemon=True)
                self._thread.start()
            self._changed.notify()

    def stop(self) -> None:
        """A daemon thread that is inside PyTorch when the interpreter ends would abort the process."""
        with self._changed:
            thread, self._thread = self._thread, None
            self._changed.notify()
        if thread:
            thread.join(timeout=1)

    def _run(self) -> None:
        while self._take_turn():
            pass

    def _take_turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._deadlines or not self.is_this_thread())
            if not self.is_this_thread():
                return False
            deadlines = list(self._deadlines.items())
        deadlines[0][0]._advance(_TURN, is_in_background=True)
        for work, deadline in deadlines:
            if not work._advance(0):
                if time.monotonic() < deadline:
                    continue
                work._time_out()
            with self._changed:
                del self._deadlines[work]
            work._resolve()
        return True


def _forget_parents_thread() -> None:
    global _resolver
    _resolver = _Resolver()


_resolver = _Resolver()
os.register_at_fork(after_in_child=_forget_parents_thread)
before_exit.append(lambda: _resolver.stop())
