"""Guided decimation on formulas: sat.bpgd and the `instances` method of sat.decimation."""

import math

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.declaration import Keys
from randsat_ray.errors import InputError
from randsat_ray.experiments.sat_decimation import PartiallyDecimatedFormulas, measure_decimation_curve


def compute_bpgd_rows(**keys):
    return compute("sat.bpgd", **keys).set_index("quantity")


def measure_curve(thetas, sample, **keys):
    values = PartiallyDecimatedFormulas.resolved(dict(PartiallyDecimatedFormulas(theta=0, **keys)))
    points = [PartiallyDecimatedFormulas(**values | {"theta": theta}) for theta in thetas]
    return measure_decimation_curve(points, Keys(*np.array([[sample, 1], [sample, 2]], np.uint64)))


@pytest.mark.parametrize("guide", ["bp", "oracle"])
@pytest.mark.parametrize(("k", "n"), [(2, 2), (3, 3), (16, 16)])
def test_bpgd_handles_smallest_formulas_at_extreme_densities(guide, k, n):
    assert compute_bpgd_rows(k=k, n=n, d=0, guide=guide, samples=2).loc["success", "value"] == 1
    dense_rows = compute_bpgd_rows(k=k, n=n, d=500, guide=guide, samples=2)
    assert dense_rows.loc["success", "value"] == (k == 16)
    assert set(dense_rows["status"]) == {"done"}


def test_oracle_success_equals_satisfiability():
    pytest.importorskip("pysat")
    keys = {"k": 3, "alpha": 4.5, "n": 14, "samples": 60}
    satisfiable = compute("sat.solve", algorithm="complete", **keys).set_index("quantity").loc["success"]
    assert 0 < compute_bpgd_rows(guide="oracle", **keys).loc["success", "value"] == satisfiable["value"] < 1
    assert compute_bpgd_rows(**keys).loc["success", "value"] <= satisfiable["value"]


def test_oracle_count_over_budget_is_undecided():
    row = compute_bpgd_rows(k=3, d=6, n=30, guide="oracle", budget=1, samples=3).loc["success"]
    assert (row["undecided"], row["ci_low"], row["ci_high"]) == (3, 0, 1)
    assert not measure_curve([0], 1, k=3, d=6, n=30, guide="oracle", budget=1)[0]["implied"].decided


def test_k_above_maximum_is_rejected():
    with pytest.raises(InputError, match="k"):
        compute_bpgd_rows(k=17, d=1, n=20)


def test_curve_accepts_thetas_in_any_order():
    last, first = measure_curve([1, 0], 1, k=3, d=0, n=10)
    assert (first["implied"], first["entropy"].value) == (0, pytest.approx(math.log(2)))
    assert (last["implied"], last["entropy"].value) == (1, pytest.approx(0, abs=1e-12))


def test_values_are_undefined_after_conflict():
    first, last = measure_curve([0, 1], 1, k=3, d=30, n=20)
    assert first["implied"] == 0
    assert last == {"entropy": None, "implied": None}


def test_curves_agree_with_population_dynamics():
    runs = [measure_curve([0.2, 0.3], sample, k=4, d=28, n=1000) for sample in range(12)]
    for index, limits in enumerate([(0.1327, 0.2152), (0.101, 0.3604)]):
        samples = np.array(
            [(run[index]["entropy"].value, run[index]["implied"]) for run in runs if run[index]["implied"]]
        )
        assert len(samples) >= 10
        assert np.all(
            abs(samples.mean(axis=0) - limits) < 4 * samples.std(axis=0, ddof=1) / math.sqrt(len(samples))
        )


def test_entropy_is_independent_of_guide_iteration_limit():
    (one_iteration,), (many_iterations,) = (
        measure_curve([0], 1, k=4, d=28, n=300, sweeps=sweeps) for sweeps in (1, 1000)
    )
    assert one_iteration["entropy"].converged
    assert one_iteration["entropy"].value == pytest.approx(many_iterations["entropy"].value, abs=1e-5)


def test_entropy_is_unconverged_if_messages_are_clamped():
    entropies = [measure_curve([0.3], sample, k=4, d=36, n=50)[0]["entropy"] for sample in range(150)]
    converged_entropies = [entropy.value for entropy in entropies if entropy and entropy.converged]
    assert len(converged_entropies) > 20
    assert min(converged_entropies) > -0.05
    assert not all(
        measure_curve([0], sample, k=2, d=1000, n=5)[0]["entropy"].converged for sample in range(3)
    )
