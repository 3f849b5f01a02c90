"""The driver: traces, batches and checkpoints, for a test model, the built-in ones and the manual's."""

import io
import math
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import randsat_ray
from randsat_ray.declaration import Keys, catalogue
from randsat_ray.population import PopulationModel, run_population
from randsat_ray.population import model as model_interface
from randsat_ray.population.convergence import FixedSchedule, Stage
from randsat_ray.population.models import (
    sat_decimation,
    sat_entropy,
    sat_survey,
    sat_uniqueness,
    twosat_pairs,
    xorsat_warnings,
)
from randsat_ray.sweep.reader import read_sweep
from support import ROOT, run_with_checkpoints

KEY = np.array([3, 14], np.uint64)
SCHEDULE = FixedSchedule([Stage(5, 12)], lambda _: True)


def assert_identical(actual, expected):
    np.testing.assert_equal(actual, expected, strict=True)


class CountingModel(PopulationModel):
    """Counts its iterations, and records the batches that it is given."""

    def __init__(self, max_batch_size):
        self.max_batch_size, self.batches = max_batch_size, []

    def initialize_state(self, generator):
        return {"count": np.zeros(())}

    def update_state(self, state, iteration):
        self.batches.append((iteration.index, iteration.count, iteration.is_burn_in))
        state["count"] += iteration.count

    def measure_observables(self, state, iteration):
        counts = state["count"] - np.arange(iteration.count)[::-1]
        return {"count": counts, "powers": counts[:, None] ** [1, 2]}

    def summarize_state(self, state):
        return {"count": state["count"]}


class NestedModel(PopulationModel):
    """A population of populations, whose state is transposed and grows."""

    def initialize_state(self, generator):
        return {"members": generator.random((40, 50), np.float32), "scale": np.float32(1)}

    def update_state(self, state, iteration):
        members = np.vstack(
            [state["members"], iteration.generator.random(state["members"].shape[1], np.float32)]
        )
        state["members"] = (members / members.sum(axis=1, keepdims=True) * state["scale"]).T
        state["scale"] = state["members"].std()

    def measure_observables(self, state, iteration):
        return {"total": state["members"].sum(), "uniform": iteration.generator.random()}


def test_trace_has_every_iteration_and_batches_end_with_the_burn_in():
    model = CountingModel(max_batch_size=4)
    result = run_population(model, KEY, SCHEDULE)
    assert model.batches == [(0, 4, True), (4, 1, True), (5, 4, False), (9, 3, False)]
    assert result.trace["powers"].tolist() == [[count, count**2] for count in range(1, 13)]
    assert (len(result.trace), result.trace.burn_in_length) == (12, 5)
    assert (result.compute_mean("count"), result.summary["count"]) == (9, 12)


def test_generator_differs_between_iterations_and_keys():
    uniforms = [run_population(NestedModel(), key, SCHEDULE).trace["uniform"] for key in (KEY, ~KEY)]
    assert np.unique(uniforms).size == 24


def test_resumed_run_is_identical_for_state_of_any_shape_and_order():
    expected = run_population(NestedModel(), KEY, SCHEDULE)
    actual, checkpoints = run_with_checkpoints(lambda: run_population(NestedModel(), KEY, SCHEDULE))
    assert len(checkpoints) == 11
    assert_identical(actual.trace.observables, expected.trace.observables)


def test_resumed_run_repeats_no_iteration_and_a_finished_one_saves_no_state():
    model = CountingModel(max_batch_size=4)
    _, checkpoints = run_with_checkpoints(lambda: [run_population(model, KEY, SCHEDULE) for _ in range(2)])
    assert [index for index, *_ in model.batches] == [0, 4, 5, 9] * 2
    archive = checkpoints[-1][checkpoints[-1].index(b"PK\x03\x04") :]
    assert [name for name in np.load(io.BytesIO(archive)) if ".state." in name] == ["1.state.count"]


@pytest.mark.parametrize("value", [0.5, [1, 2], np.array([None])])
def test_driver_rejects_state_that_is_not_a_numeric_array(value):
    model = CountingModel(max_batch_size=1)
    model.update_state = lambda state, iteration: state.update(extra=value)
    with pytest.raises(TypeError, match=r"state\['extra'\] must be a numeric numpy array"):
        run_population(model, KEY, SCHEDULE)


@pytest.mark.parametrize(
    "measure", [lambda state, iteration: {}, lambda state, iteration: {f"x{iteration.index}": 0}]
)
def test_driver_rejects_missing_or_changing_observables(measure):
    model = NestedModel()
    model.measure_observables = measure
    with pytest.raises(ValueError, match="the same names in every iteration"):
        run_population(model, KEY, SCHEDULE)


def test_driver_rejects_a_schedule_without_iterations():
    with pytest.raises(ValueError, match="at least one iteration"):
        run_population(NestedModel(), KEY, FixedSchedule([Stage(0, 0)], lambda _: True))


QUADRATURE = np.array([0.2, 0.8]), np.array([0.5, 0.5])
BUILT_IN_ESTIMATES = {
    "entropy": partial(sat_entropy.estimate_entropy, 3, 12.5, 8192, 21, 11),
    "entropy of 2-SAT": partial(sat_entropy.estimate_entropy, 2, 1.5, 8192, 20, 11),
    "complexity": partial(sat_survey.estimate_complexity, 3, 12.6, 8192, 103),
    "complexity that vanishes": partial(sat_survey.estimate_complexity, 3, 11.5, 8192, 103),
    "influence": partial(sat_uniqueness.estimate_influence, 3, 3.6, 4096, 128),
    "influence that vanishes": partial(sat_uniqueness.estimate_influence, 4, 4.4, 4096, 128),
    "contraction": partial(sat_uniqueness.estimate_contraction, 3, 3, 4096, 128),
    "decimation": partial(sat_decimation.estimate_decimation, 4, 40, 0.02, 8192, 80),
    "decimation whose starts merge": partial(sat_decimation.estimate_decimation, 3, 9, 0.15, 8192, 80),
    "clustering": partial(sat_decimation.estimate_clustering, 4, 44, 8192, 80),
    "clustering that saturates": partial(sat_decimation.estimate_clustering, 3, 30, 8192, 80),
    "overlap": partial(twosat_pairs.estimate_overlap, 1.2, 0.5, 8192, 41),
    "variance": partial(twosat_pairs.estimate_variance, 1.2, *QUADRATURE, 8192, 41),
    "warnings": partial(xorsat_warnings.estimate_fractions, 3, 2.4, 0.06, 8192, 151),
}


@pytest.mark.parametrize("estimate", BUILT_IN_ESTIMATES.values(), ids=BUILT_IN_ESTIMATES)
def test_built_in_model_is_identical_when_resumed_after_every_iteration(estimate, monkeypatch):
    expected = estimate(KEY)
    monkeypatch.setattr(model_interface, "WORK_PER_BATCH", 1)
    actual, checkpoints = run_with_checkpoints(lambda: estimate(KEY))
    assert len(checkpoints) >= 9
    assert_identical(actual, expected)


@pytest.fixture
def compute_example(monkeypatch):
    """Load the example of the manual, and return `randsat_ray.compute` for its experiment."""
    page = (ROOT / "docs/extending/population-model.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setattr(catalogue, "_loaded_experiments", {})
    path = Path("giant.py")
    path.write_text(code, "utf-8")
    randsat_ray.load(path)
    return partial(randsat_ray.compute, "graph.giant", method="population")


@pytest.mark.parametrize("d", [0.5, 1.5, 3])
def test_example_finds_the_giant_component(compute_example, d):
    expected = optimize.brentq(lambda x: x + math.expm1(-d * x), 1e-6, 1) if d > 1 else 0
    (row,) = compute_example(d=d, samples=16).itertuples()
    assert row.status == "done"
    assert abs(row.value - expected) <= 4 * row.stderr < 2e-3


def test_example_is_unconverged_if_too_short(compute_example):
    (row,) = compute_example(d=1.05, population_size=100_000, iterations=16, samples=2).itertuples()
    assert row.status == "unconverged"


def test_example_is_identical_when_resumed(compute_example):
    study = {"experiment": "graph.giant", "method": "population", "d": 2, "iterations": 64}
    (request,) = read_sweep({"study": [study]}).requests.values()
    evaluate = partial(request.point.method.function, request.point.build_parameters(), Keys(~KEY, KEY))
    actual, checkpoints = run_with_checkpoints(evaluate)
    assert len(checkpoints) >= 63
    assert actual == evaluate()
