"""Compressed files and archives."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
from collections.abc import Callable
from io import BytesIO
from typing import Literal

from fuzzgen.proposers.search.stock.model import Format, make_format

MODIFIED = 1615712400  # 2021-03-14 09:00:00 UTC
MODIFIED_FIELDS = (2021, 3, 14, 9, 0, 0)

Members = dict[str, bytes]  # a name that ends in a slash is a directory


def archive_formats(text: bytes, table: bytes) -> list[Format]:
    """Returns formats whose samples contain the given plain text and CSV."""
    files = {"notes.txt": text, "data/": b"", "data/items.csv": table, "data/empty": b""}
    odd = {"café menu.txt": b"tea\n", ".hidden": b"x", "deep/" * 21 + "file": b"y\n"}
    zips: dict[str, str | bytes] = {
        "files and a directory": _zip(files, zipfile.ZIP_DEFLATED),
        "stored files with odd names": _zip(odd, zipfile.ZIP_STORED),
        "no members": _zip({}, zipfile.ZIP_STORED),
    }
    tars: dict[str, str | bytes] = {
        "files and a directory": _tar(files, tarfile.USTAR_FORMAT),
        "odd names": _tar(odd, tarfile.PAX_FORMAT),
    }
    tarball = _gzip(_tar(files, tarfile.GNU_FORMAT))
    return [
        make_format("gzip", ".gz", ["gzip", "gzipped", "gz", "gunzip"], _streams(_gzip, text)),
        make_format("bzip2", ".bz2", ["bzip2", "bz2"], _streams(lambda data: bz2.compress(data, 1), text)),
        make_format("xz", ".xz", ["xz", "lzma"], _streams(lambda data: lzma.compress(data, preset=0), text)),
        make_format("zip", ".zip", ["zip", "unzip"], zips),
        make_format("tar", ".tar", ["tar"], tars),
        make_format("gzipped tar", ".tar.gz .tgz", ["tarball", "tgz", "tar.gz"], {"files and a directory": tarball}),
    ]


def _streams(compress: Callable[[bytes], bytes], text: bytes) -> dict[str, str | bytes]:
    return {
        "compressed text": compress(text),
        "two streams": compress(b"one\n") + compress(b"two\n" * 50),
        "an empty stream": compress(b""),
    }


def _gzip(data: bytes) -> bytes:
    return gzip.compress(data, mtime=MODIFIED)


def _zip(members: Members, compression: int) -> bytes:
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name, MODIFIED_FIELDS)
            entry.external_attr = (0o40755 if entry.is_dir() else 0o100644) << 16
            archive.writestr(entry, data, compression if data else zipfile.ZIP_STORED)
    return buffer.getvalue()


def _tar(members: Members, dialect: Literal[0, 1, 2]) -> bytes:
    """Returns the archive without the padding to 10,240 bytes that tarfile would add."""
    blocks = []
    for name, data in members.items():
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        entry.mtime = MODIFIED
        if name.endswith("/"):
            entry.type = tarfile.DIRTYPE
            entry.mode = 0o755
        blocks += [entry.tobuf(dialect, "utf-8"), data, bytes(-len(data) % tarfile.BLOCKSIZE)]
    return b"".join(blocks) + bytes(2 * tarfile.BLOCKSIZE)
