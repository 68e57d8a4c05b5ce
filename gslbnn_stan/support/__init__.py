"""Messages, files, threads and ArviZ: what every part uses and none owns."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer]
