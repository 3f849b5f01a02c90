"""Anderson acceleration of a slowly contracting fixed-point iteration."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from randsat_ray.theory.numerics.grid import Array

_HISTORY_LENGTH = 12  # iterations
_RIDGE = 1e-12  # regularises the Gram matrix, because successive changes are nearly parallel


class FixedPoint(NamedTuple):
    point: Array
    residual: float  # L1 norm of the change in the last iteration


def find_fixed_point(
    apply_map: Callable[[Array], Array], initial_point: Array, tolerance: float, max_iterations: int
) -> FixedPoint:
    """Iterate `apply_map` until the L1 norm of the residual is at most `tolerance`.

    Each iterate is the combination of recent images that minimises the residual. Reaching `max_iterations`
    raises no error, so check the returned `residual`. The result has the shape of `initial_point`.
    """
    image = apply_map(initial_point)
    residual = image - initial_point
    image_changes: deque[Array] = deque(maxlen=_HISTORY_LENGTH)
    residual_changes: deque[Array] = deque(maxlen=_HISTORY_LENGTH)
    gram = np.zeros((0, 0))
    point = image
    for _ in range(max_iterations):
        if np.abs(residual).sum() <= tolerance:
            break
        previous_image, previous_residual = image, residual
        image = apply_map(point)
        residual = image - point
        norm = np.sqrt(_compute_dot_product(residual - previous_residual, residual - previous_residual))
        if norm == 0:
            break
        image_changes.append((image - previous_image) / norm)
        residual_changes.append((residual - previous_residual) / norm)
        gram = np.pad(gram[1 - _HISTORY_LENGTH :, 1 - _HISTORY_LENGTH :], (0, 1))
        gram[-1] = gram[:, -1] = [
            _compute_dot_product(change, residual_changes[-1]) for change in residual_changes
        ]
        projections = [_compute_dot_product(change, residual) for change in residual_changes]
        weights = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), projections)
        point = image - sum(weight * change for weight, change in zip(weights, image_changes, strict=True))
    return FixedPoint(image, float(np.abs(residual).sum()))


def _compute_dot_product(first: Array, second: Array) -> float:
    # Avoid BLAS, whose summation order depends on the thread count.
    return float(np.einsum("i,i", first.ravel(), second.ravel()))
