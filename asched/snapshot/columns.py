"""Columns, which have a cell for each row, and what their cells may depend on."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Column = NDArray[np.float64]
Indexes = NDArray[np.intp]


class Reads(IntEnum):
    NODE = 0
    """The row's node alone."""
    PODS = 1
    """The row's node and the pods on it."""
    CLUSTER = 2
    """Other rows too. Such answers are never cached, so they come from counts that the snapshot keeps."""
