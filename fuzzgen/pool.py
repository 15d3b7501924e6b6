"""A pool of objects that are expensive to make and not thread-safe, such as sandbox workers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Generic, Protocol, TypeVar


class Closable(Protocol):
    def close(self) -> object: ...


Member = TypeVar("Member", bound=Closable)


class Pool(Generic[Member]):
    """Lends each member to one thread at a time. Makes a member when none is idle, or waits if there are `limit`."""

    def __init__(self, make: Callable[[], Member], limit: int | None = None) -> None:
        self.members: list[Member] = []
        self._make = make
        self._idle: list[Member] = []
        self._lock = threading.Lock()
        self._slots: AbstractContextManager[object] = threading.Semaphore(limit) if limit else nullcontext()

    @contextmanager
    def borrow(self) -> Iterator[Member]:
        with self._slots:
            with self._lock:
                member = self._idle.pop() if self._idle else None
            if member is None:
                member = self._make()
                self.members.append(member)
            try:
                yield member
            finally:
                with self._lock:
                    self._idle.append(member)

    def close(self) -> None:
        for member in self.members:
            member.close()
