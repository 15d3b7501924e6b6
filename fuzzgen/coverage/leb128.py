"""The variable-length numbers in which LLVM and Go write their coverage maps: seven bits a byte, lowest first."""

import numpy as np
from numpy.typing import NDArray


class Stream:
    """Raises IndexError at the end of its data."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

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


def all_numbers(data: bytes) -> NDArray[np.int64]:
    """Every whole number in `data`, with a pass for each byte of the longest rather than a loop over them all."""
    raw = np.frombuffer(data, np.uint8)
    places = (raw < 0x80).nonzero()[0]
    values = raw.take(places).astype(np.int64)
    longer = np.arange(len(places))
    for _ in range(8):  # as many more bytes as 63 bits can take
        places = places - 1
        goes_on = (raw.take(places) >= 0x80) & (places >= 0)
        longer, places = longer[goes_on], places[goes_on]
        if not len(longer):
            break
        values[longer] = values[longer] << 7 | raw.take(places) & 0x7F
    return values
