"""Samplers that imitate runs of population dynamics. Their size is the factor of a doubled population."""

import numpy as np
from synthetic_transitions import make_probe

from randsat_ray.search.specification import PopulationDoubling

POPULATION = {"quantity_kind": "mean", "level": 0.0, "base_sample_count": 4, "max_samples": 4000}
ONSET = POPULATION | {"find": "onset", "size_plan": PopulationDoubling(3)}
JUMP = POPULATION | {"find": "jump", "size_plan": PopulationDoubling(3)}


def make_two_branch_sampler(location, lower, upper, bias=0.0, scatter=0.0, unconverged_width=0.0, noise=1e-3):
    """Return a sampler whose runs follow lower(x) below `location`, and upper(x) above it.

    Each run switches at its own point, with mean offset `bias` and standard deviation `scatter`. It is
    unconverged within `unconverged_width` below that point. All three shrink as the size grows.
    """

    def draw_samples(size, x, rng, count):
        offsets, errors = rng.standard_normal((count, 2)).T
        distances = x - location - bias / size**2 - scatter * offsets / size**0.5
        is_unconverged = (-unconverged_width / size**2 < distances) & (distances <= 0)
        values_below = np.where(is_unconverged, (lower(x) + upper(x)) / 2, lower(x))
        values = np.where(distances > 0, upper(x), values_below)
        return make_probe(values + noise * errors * (values != 0), ~is_unconverged)

    return draw_samples


def make_onset_sampler(location, **options):
    return make_two_branch_sampler(location, lambda x: 0.0, lambda x: 0.5 + 0.3 * x, **options)


def make_jump_sampler(location, height=0.3, **options):
    """Return a sampler for a sigmoid with a jump, which the lower branch approaches as a square root."""

    def compute_trend(x):
        return 0.3 * x + 0.2 * np.tanh(6 * (x - location)) - 0.2 * np.sqrt(max(location - x, 0))

    return make_two_branch_sampler(location, compute_trend, lambda x: compute_trend(x) + height, **options)


def make_window_sampler(low, high, curve, edge_width=0.0, noise=3e-4, guide=None):
    """Return a sampler for curve(x) between `low` and `high`, and exactly 0 elsewhere.

    Runs are unconverged within about `edge_width` outside both edges.
    """
    guide = guide or make_jump_sampler(low, unconverged_width=edge_width)

    def draw_samples(size, x, rng, count):
        value_rng, guide_rng = rng.spawn(2)
        offsets, errors = value_rng.standard_normal((count, 2)).T
        distances = np.maximum(low - x, x - high) + edge_width / 3 * offsets
        values = np.where(distances < edge_width, curve(x) + noise * errors, 0.0)
        is_unconverged = (distances > 0) & (distances < edge_width)
        # An unconverged run can have any value.
        values = np.where(is_unconverged, -3 * values, values)
        return make_probe(values, ~is_unconverged, guide=guide(size, x, guide_rng, count))

    return draw_samples


def make_condensation_sampler(root, width, **options):
    """Return a sampler for a window with an off-centre root on a nonlinear curve."""
    low, high = root - 0.6 * width, root + 0.4 * width
    return make_window_sampler(
        low, high, lambda x: 0.3 * (x - root) * (1 - 0.3 * (x - root) / width), **options
    )
