"""send and recv with tags, on messages that have none.

Messages on one communicator keep their order. So each of the first tags has a communicator of its own. All other
tags share one, on which a message is preceded by its tag: a receive that is out of turn is an error, never wrong data.
"""

import array
import threading

from torch import Tensor

from .._native import Communicator, Request
from ._tensors import Finish, lend, readable, writable
from ._work import backend_error

INDEPENDENT_TAGS = 16


class Messages:
    def __init__(self, communicator: Communicator) -> None:
        self._lanes = [communicator.dup() for _ in range(INDEPENDENT_TAGS + 1)]
        # Keeps a tag next to its message.
        self._lock = threading.Lock()

    def send(self, tensor: Tensor, peer: int, tag: int) -> list[Request]:
        data = lend(readable(tensor))
        if 0 <= tag < INDEPENDENT_TAGS:
            return [self._lanes[tag].nonblocking.send(data, peer)]
        shared = self._lanes[-1].nonblocking
        with self._lock:
            return [shared.send(array.array("q", [tag]), peer), shared.send(data, peer)]

    def recv(self, tensor: Tensor, peer: int, tag: int) -> tuple[list[Request], list[Finish | None]]:
        room, finish = writable(tensor)
        if 0 <= tag < INDEPENDENT_TAGS:
            return [self._lanes[tag].nonblocking.recv(lend(room), peer)], [finish]
        shared, found = self._lanes[-1], array.array("q", [0])

        def check_tag() -> None:
            if found[0] != tag:
                cause = (
                    f"it asked for tag {tag}, but the next message has tag {found[0]}; only tags 0 to "
                    f"{INDEPENDENT_TAGS - 1} can be received in another order than they were sent"
                )
                shared.abort(cause)
                raise backend_error("recv", cause)

        with self._lock:
            requests = [shared.nonblocking.recv(found, peer), shared.nonblocking.recv(lend(room), peer)]
        return requests, [check_tag, finish]

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()
