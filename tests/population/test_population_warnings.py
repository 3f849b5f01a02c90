"""Warning propagation of k-XORSAT by population dynamics, against theory and a literal implementation."""

import numpy as np
import pytest

from randsat_ray.kernels.compiler import kernel
from randsat_ray.population.models import xorsat_warnings as dynamics
from randsat_ray.theory import xorsat

U, F, N = range(3)


@kernel
def compute_plain_fractions(k, d, theta, size, iterations, generator):
    """Return the last implied and locked fractions of a population that is updated member by member."""
    old, new = np.full(size, F, np.int8), np.empty(size, np.int8)
    for _ in range(iterations):
        for member in range(size):
            mark = N if generator.random() < theta else U
            for _ in range(generator.poisson(d)):
                message = N
                for _ in range(k - 1):
                    message = min(message, old[int(generator.random() * size)])
                mark = max(mark, message)
            new[member] = mark
        old, new = new, old
    return (old == N).sum() / size, (old != U).sum() / size


def run_samples(k, d, theta, sample_count, size=dynamics.DEFAULT_SIZE):
    """Return an array by sample, then implied or locked, then value or converged."""
    keys = np.random.default_rng(0).integers(2**64, size=(sample_count, 2), dtype=np.uint64)
    return np.array(
        [dynamics.estimate_fractions(k, d, theta, size, dynamics.DEFAULT_ITERATIONS, key) for key in keys]
    )


@pytest.mark.parametrize("point", [(3, 2.4, 0.01), (3, 2.4, 0.06), (3, 2.4, 0.2), (4, 3, 0.25)])
def test_fractions_converge_to_the_outer_fixed_points(point):
    results = run_samples(*point, sample_count=12)
    assert results[..., 1].all()
    errors = results[..., 0].std(axis=0, ddof=1) / 12**0.5
    assert np.all(abs(results[..., 0].mean(axis=0) - xorsat.find_outer_fixed_points(*point)) <= 4 * errors)


def test_fractions_agree_with_the_plain_three_valued_version():
    plain = np.array(
        [compute_plain_fractions(3, 2.4, 0.06, 10000, 40, np.random.default_rng(i)) for i in range(12)]
    )
    difference = plain.mean(axis=0) - run_samples(3, 2.4, 0.06, 1)[0, :, 0]
    assert np.all(abs(difference) <= 4 * plain.std(axis=0, ddof=1) / 12**0.5)


@pytest.mark.parametrize(
    ("d", "theta", "expected"), [(0, 0, 0), (2, 0, 0), (2, 1, 1), (60, 0.5, 1), (0, 0.25, 0.25)]
)
def test_constant_fractions_are_converged(d, theta, expected):
    assert run_samples(3, d, theta, 1, size=4096).tolist() == [[[expected, True]] * 2]


@pytest.mark.parametrize("size", [2**12, 2**16])
@pytest.mark.parametrize("offset", [-1e-3, -1e-4, 1e-4, 1e-3])
def test_fraction_on_the_wrong_branch_is_unconverged(size, offset):
    lines = xorsat.compute_boundaries(3, 2.4)
    for quantity_index, line in enumerate([lines.propagation, lines.reconstruction]):
        theta = line.value + offset
        values, converged = run_samples(3, 2.4, theta, 8, size)[:, quantity_index].T
        is_wrong_branch = abs(values - xorsat.find_outer_fixed_points(3, 2.4, theta)[quantity_index]) > 0.1
        assert not converged[is_wrong_branch].any()
