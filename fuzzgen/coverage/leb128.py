"""Decodes LEB128, the variable-length integers of LLVM's and Go's coverage files: seven bits a byte, lowest first."""

import numpy as np
from numpy.typing import NDArray


class Leb128Reader:
    """Reads integers and strings in sequence. Raises IndexError at the end of the data."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at

    def number(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
            shift += 7

    def numbers(self, count: int) -> list[int]:
        return [self.number() for _ in range(count)]

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def string(self) -> bytes:
        return self.take(self.number())


def decode_all(data: bytes) -> NDArray[np.int64]:
    """Decodes every complete integer in `data`. It is vectorized, with one pass for each byte of the longest."""
    raw = np.frombuffer(data, np.uint8)
    offsets = (raw < 0x80).nonzero()[0]
    values = raw.take(offsets).astype(np.int64)
    longer = np.arange(len(offsets))
    for _ in range(8):  # as many more bytes as 63 bits can take
        offsets = offsets - 1
        continues = (raw.take(offsets) >= 0x80) & (offsets >= 0)
        longer = longer[continues]
        offsets = offsets[continues]
        if not len(longer):
            break
        values[longer] = values[longer] << 7 | raw.take(offsets) & 0x7F
    return values
