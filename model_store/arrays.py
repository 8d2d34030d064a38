"""The dtypes, named once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]  # features, shares, prices and every sum over rows
Singles = NDArray[np.float32]  # leaves and curves: half the cache, and 1e-7 is below any noise
Bins = NDArray[np.uint8]
Ints = NDArray[np.int32]
Bits = NDArray[np.uint64]  # hashes, and sets of bins
Flags = NDArray[np.bool_]
