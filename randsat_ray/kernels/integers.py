"""A cast for kernels. numba compiles a function again for each constant or integer type that it receives."""

from collections.abc import Callable
from typing import SupportsInt, cast

import numpy as np

as_int = cast(Callable[[SupportsInt], int], np.int64)
