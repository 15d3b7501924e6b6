"""Gives large assets to workers in one shared file. Otherwise each worker would hold a copy in its memory."""

import os
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from fuzzgen.harness import Files
from fuzzgen.sandbox.spec import Mount

MIN_BYTES = 4 << 20


class AssetPack:
    """Its file lasts for as long as a worker refers to it."""

    def __init__(self, assets: Files) -> None:
        self._assets = assets  # so that no other object gets their id meanwhile
        self._file = tempfile.NamedTemporaryFile(prefix="fuzzgen-assets-")  # noqa: SIM115
        self.mount = Mount(Path(self._file.name), "/opt/assets")
        self.spans: dict[bytes, tuple[int, int]] = {}  # where each packed file starts and ends
        self.listing = dict(assets)  # without the data of those
        for name, entry in assets.items():
            if entry.kind == "file":
                start = self._file.tell()
                self.spans[name] = (start, start + self._file.write(entry.data))
                self.listing[name] = replace(entry, data=b"")
        self._file.flush()
        os.chmod(self._file.name, 0o644)


_packs: WeakValueDictionary[int, AssetPack] = WeakValueDictionary()
_lock = threading.Lock()


def pack_if_large(assets: Files) -> AssetPack | None:
    """Workers with the same assets share a pack."""
    if sum(len(entry.data) for entry in assets.values()) < MIN_BYTES:
        return None
    with _lock:
        pack = _packs[id(assets)] = _packs.get(id(assets)) or AssetPack(assets)
    return pack
