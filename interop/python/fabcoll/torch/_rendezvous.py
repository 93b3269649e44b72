"""Start-up through PyTorch's store."""

import secrets
import time
from collections.abc import Callable
from typing import Any

from .. import _native
from .._errors import StartupError
from .._job import cut, watch_exit
from .._native import Communicator

_LONGEST_NAP = 0.1
_RANKS_NAMED = 8


class Rendezvous:
    """A gather to rank 0 and a scatter from it. Waits poll the store, so that Ctrl-C and a peer's death end them."""

    def __init__(self, store: Any, rank: int, size: int, timeout: float, world: Communicator | None) -> None:
        self._store, self._rank, self._size, self._timeout, self._world = store, rank, size, timeout, world
        self._deadline = time.monotonic() + timeout
        self._round = 0
        self._name = self._open_meeting() if rank == 0 else self._find_meeting()

    def communicator(self) -> Communicator:
        """One of the job of `world`, or that of a new job."""
        if self._world:
            return self._world._of_members(self._size, self._allgather)
        watch_exit()
        return _native.join_through_root(self._rank, self._size, self._gather, self._scatter, closes_early=False)

    # A store keeps the keys of groups that were destroyed, and of workers that torchrun has restarted. So rank 0 names a
    # new meeting, and a rank believes a name only once its own random ticket has been answered there.
    def _open_meeting(self) -> str:
        name = f"fabcoll/{secrets.token_hex(16)}"
        self._store.set("fabcoll/latest", name)
        for ticket in self._collect(f"{name}/ticket"):
            self._store.set(f"{name}/admitted/{ticket.decode()}", "")
        return name

    def _find_meeting(self) -> str:
        ticket, name = secrets.token_hex(16), ""

        def is_admitted() -> bool:
            nonlocal name
            if not name and not self._store.check(["fabcoll/latest"]):
                return False
            latest = self._store.get("fabcoll/latest").decode()
            if latest != name:
                name = latest
                self._store.set(f"{name}/ticket/{self._rank}", ticket)
            return bool(self._store.check([f"{name}/admitted/{ticket}"]))

        self._await(is_admitted, lambda: "rank 0, or a rank that it waits for")
        return name

    def _gather(self, mine: bytes) -> bytes:
        key = self._next_key()
        if self._rank == 0:
            return b"".join([mine, *self._collect(key)])
        self._store.set(f"{key}/{self._rank}", mine)
        return b""

    def _scatter(self, blocks: bytes) -> bytes:
        key = self._next_key()
        if self._rank != 0:
            return self._fetch(f"{key}/{self._rank}")
        mine, *others = cut(blocks, self._size)
        for rank, block in enumerate(others, 1):
            self._store.set(f"{key}/{rank}", block)
        return mine

    def _allgather(self, mine: bytes) -> bytes:
        blocks, key = self._gather(mine), self._next_key()
        if self._rank != 0:
            return self._fetch(key)
        self._store.set(key, blocks)
        return blocks

    def _next_key(self) -> str:
        self._round += 1
        return f"{self._name}/{self._round}"

    def _collect(self, prefix: str) -> list[bytes]:
        """What all the other ranks have put under `prefix`."""
        keys = [f"{prefix}/{rank}" for rank in range(1, self._size)]

        def missing() -> str:
            ranks = [f"rank {rank}" for rank, key in enumerate(keys, 1) if not self._store.check([key])]
            return ", ".join(ranks[:_RANKS_NAMED]) + (" and more" if len(ranks) > _RANKS_NAMED else "")

        self._await(lambda: not keys or self._store.check(keys), missing)
        return [self._store.get(key) for key in keys]

    def _fetch(self, key: str) -> bytes:
        self._await(lambda: self._store.check([key]), lambda: "rank 0")
        return bytes(self._store.get(key))

    def _await(self, is_ready: Callable[[], bool], awaited: Callable[[], str]) -> None:
        since = time.monotonic()
        while not is_ready():
            if self._world:
                self._world._check_peers()
            now = time.monotonic()
            if now > self._deadline:
                raise StartupError(f"the process group did not form in {self._timeout:g} s: it lacks {awaited()}")
            # Thousands of ranks may be asking.
            time.sleep(min((now - since) / 4, _LONGEST_NAP))
