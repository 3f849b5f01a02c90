"""Synthetic transitions with known locations, and a function that runs a search on them.

A sampler is a function (size, x, rng, count) that returns `count` values, or a `Probe`.
"""

import struct

import numpy as np
from scipy import special

from randsat_ray.search.driver import run_search
from randsat_ray.search.specification import FixedSize, Probe, SearchSpecification

DEFAULT_SPECIFICATION = SearchSpecification(
    low=0.0,
    high=1.0,
    find="crossing",
    level=0.5,
    stderr=1e-3,
    max_samples=10**7,
    quantity_kind="probability",
    size_plan=FixedSize(),
    snap_to_axis=lambda size, x: x,
    shared_samples=False,
    base_sample_count=16,
    seed=0,
)


def compute_gumbel_step(u):
    """Return an asymmetric step, whose half height is at 0."""
    return -np.expm1(-np.log(2) * np.exp(np.minimum(u, 50)))


def compute_ramp(u, power=1.0):
    return np.maximum(u, 0) ** power * (u > 0)


def make_bernoulli_sampler(curve):
    """Return a sampler whose success probability is curve(size, x)."""
    return lambda size, x, rng, count: (rng.random(count) < curve(size, x)).astype(float)


def make_gaussian_sampler(curve, std):
    """Return a sampler with mean curve(size, x) and standard deviation `std`."""
    return lambda size, x, rng, count: curve(size, x) + std * rng.standard_normal(count)


def make_logistic_sampler(get_centre, width):
    return make_bernoulli_sampler(lambda size, x: special.expit((x - get_centre(size)) / width))


def make_noiseless_sampler(curve, error=0.0):
    return lambda size, x, rng, count: make_probe(np.full(count, float(curve(size, x))), error=error)


def make_probe(values, converged=True, **fields):
    """Return a probe without undecided samples."""
    return Probe(values, np.zeros(len(values), bool), converged, **fields)


def run_synthetic_search(sampler, seed=0, rounds=None, **overrides):
    """Return the estimates of a search with `overrides` of the default specification.

    Every round is appended to the list `rounds`, if it is given.
    """
    specification = DEFAULT_SPECIFICATION._replace(seed=seed, **overrides)

    def draw_probe(size, x, count):
        size_key = size if size > 1 else 0
        x_key = 0 if specification.shared_samples else struct.unpack("Q", struct.pack("d", x))[0]
        samples = sampler(size, x, np.random.default_rng([seed, size_key, x_key]), count)
        return samples if isinstance(samples, Probe) else make_probe(samples)

    search, probes = run_search(specification), None
    while True:
        try:
            current_round = search.send(probes)
        except StopIteration as stop:
            return stop.value
        if rounds is not None:
            rounds.append(current_round)
        probes = {
            (size, x): draw_probe(size, x, count) for (size, x), count in current_round.requests.items()
        }


def get_final_sample_counts(rounds):
    """Return the last requested sample count of each position."""
    return {position: count for requests, _ in rounds for position, count in requests.items()}


def is_within_three_errors(estimate, expected):
    return abs(estimate.value - expected) <= 3 * estimate.stderr
