"""Sound, databases, executables and arbitrary binary data."""

import math
import sqlite3
import struct
import wave
from contextlib import closing
from io import BytesIO
from random import Random

from fuzzgen.proposers.search.stock.model import Format, make_format

LOAD_ADDRESS = 0x400000
ELF_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
ELF_SEGMENT = struct.Struct("<IIQQQQQQ")
ELF_SECTION = struct.Struct("<IIQQQQIIQQ")
ELF_SYMBOL = struct.Struct("<IBBHQQ")


def binary_formats(sql: str) -> list[Format]:
    """Returns the formats. The database is the result of running the given SQL."""
    sounds: dict[str, str | bytes] = {
        "a fading tone": _wav(channels=1, width=2, rate=8000, frames=800),
        "24-bit stereo": _wav(channels=2, width=3, rate=44100, frames=100),
        "no frames": _wav(channels=1, width=1, rate=8000, frames=0),
    }
    return [
        make_format("WAV", ".wav", ["wav", "audio file", "audio files"], sounds),
        make_format("SQLite", ".db .sqlite .sqlite3", ["sqlite", "sqlite3"], {"one table": _database(sql)}),
        make_format("ELF", ".elf", ["elf"], {"an x86-64 executable": _executable()}),
        make_format("binary data", ".bin .dat", ["binary file", "binary files", "binary data", "hexdump"], _bytes()),
    ]


def _bytes() -> dict[str, str | bytes]:
    random = Random(1)
    record = b"DATA\x01\x00market report\x00" + struct.pack("<iHd", -3, 8080, 1.25)
    return {
        "text, zeros and noise": record * 2 + bytes(64) + random.randbytes(200) + b"\xff" * 40 + b"the end\n",
        "every byte value": bytes(range(256)),
        "one byte": b"\x80",
        "only zeros": bytes(100),
        "repeated rows": b"0123456789abcde\x00" * 5 + b"end",
        "seventeen bytes": random.randbytes(17),
        "invalid UTF-8": b"caf\xe9 \xc0\xaf \xed\xa0\x80 \xf0\x9f\x98\n",
        "UTF-16 text": "\ufeffcafé 😀\n".encode("utf-16-le"),
        "numbers in both byte orders": b"".join(struct.pack(f"{order}hIqf", -2, 1, 2**40, 0.5) for order in "<>"),
        "no bytes": b"",
    }


def _wav(*, channels: int, width: int, rate: int, frames: int) -> bytes:
    peak = 2 ** (8 * width - 2)
    levels = [
        int(peak * (1 - frame / frames) * math.sin(math.tau * 440 * (channel + 1) * frame / rate))
        for frame in range(frames)
        for channel in range(channels)
    ]
    buffer = BytesIO()
    with wave.open(buffer, "wb") as sound:
        sound.setparams((channels, width, rate, frames, "NONE", ""))
        sound.writeframes(b"".join(level.to_bytes(width, "little", signed=True) for level in levels))
    return buffer.getvalue()


def _database(sql: str) -> bytes:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(f"PRAGMA page_size = 512; {sql}")
        return database.serialize()


def _executable() -> bytes:
    """Returns a static Linux program with sections and symbols, which exits with status 0. See elf(5)."""
    start = ELF_HEADER.size + ELF_SEGMENT.size
    entry = LOAD_ADDRESS + start
    code = bytes.fromhex("b83c000000 31ff 0f05").ljust(16, b"\x90")  # mov eax, 60; xor edi, edi; syscall
    title = b"market report\0".ljust(16, b"\0")
    names = b"\0.text\0.rodata\0.symtab\0.strtab\0_start\0title\0".ljust(48, b"\0")
    symbols = bytes(ELF_SYMBOL.size)
    symbols += ELF_SYMBOL.pack(names.index(b"_start"), 0x12, 0, 1, entry, len(code))  # a global function
    symbols += ELF_SYMBOL.pack(names.index(b"title"), 0x11, 0, 2, entry + len(code), len(title))  # a global object
    # The name, contents, type, flags, link, info and entry size of each section.
    sections = [
        (b".text", code, 1, 6, 0, 0, 0),
        (b".rodata", title, 1, 2, 0, 0, 0),
        (b".symtab", symbols, 2, 0, 4, 1, ELF_SYMBOL.size),
        (b".strtab", names, 3, 0, 0, 0, 0),
    ]
    body = b""
    table = bytes(ELF_SECTION.size)
    for name, data, kind, flags, link, info, entry_size in sections:
        address = entry + len(body) if flags else 0
        extent = (address, start + len(body), len(data))
        table += ELF_SECTION.pack(names.index(name), kind, flags, *extent, link, info, 8, entry_size)
        body += data
    loaded = start + len(code) + len(title)
    segment = ELF_SEGMENT.pack(1, 5, 0, LOAD_ADDRESS, LOAD_ADDRESS, loaded, loaded, 0x1000)
    identity = (b"\x7fELF\x02\x01\x01", 2, 62, 1)  # 64-bit, little-endian, executable, x86-64
    offsets = (ELF_HEADER.size, start + len(body))
    sizes = (ELF_HEADER.size, ELF_SEGMENT.size, 1, ELF_SECTION.size, len(sections) + 1)
    return ELF_HEADER.pack(*identity, entry, *offsets, 0, *sizes, len(sections)) + segment + body + table
