"""Features are small integers. The feature of a line or a branch is the number of its coverage point."""

from array import array
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap

from fuzzgen.executor import Execution

Features = NDArray[np.intp]  # ascending, without repeats. Stored sets use `BitMap`, which is smaller.

NO_FEATURES: Features = np.zeros(0, dtype=np.intp)


class Feedback(Protocol):
    def features(self, execution: Execution) -> Features: ...


class CoverageFeedback:
    """The lines and branches that an execution reached."""

    def features(self, execution: Execution) -> Features:
        return execution.coverage.points if execution.coverage else NO_FEATURES


def to_bitmap(features: Features) -> BitMap:
    return BitMap(array("I", features.astype(np.uint32).tobytes()))


def to_features(bitmap: BitMap) -> Features:
    return np.array(bitmap.to_array(), dtype=np.intp)
