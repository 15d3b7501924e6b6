"""The worker's side of an asset pack. This runs in the sandbox, so it uses only the standard library."""

from __future__ import annotations

import os

from fuzzgen.harness.v1.replay import Entry, Files
from fuzzgen.sandbox.messages import InitRequest


class PackedFile(Entry):
    """An asset whose data is read from the pack each time that it is needed, so the worker never holds all of them."""

    _pack: int  # a descriptor
    _start: int
    _end: int

    def __init__(self, mode: int, pack: int, start: int, end: int) -> None:
        vars(self).update(mode=mode, _pack=pack, _start=start, _end=end)  # an entry is frozen

    @property
    def data(self) -> bytes:
        return os.pread(self._pack, self._end - self._start, self._start)

    def __eq__(self, other: object) -> bool:
        return other == Entry("file", self.data, self.mode)


def unpacked_assets(config: InitRequest) -> Files:
    if not config.pack:
        return config.assets
    pack = os.open(config.pack, os.O_RDONLY)
    packed = {name: PackedFile(config.assets[name].mode, pack, *span) for name, span in config.spans.items()}
    return {**config.assets, **packed}
