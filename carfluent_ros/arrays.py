"""Type aliases of NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]
"""uint8 (height, width, 3) in BGR order, or (height, width) where documented as greyscale."""

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
