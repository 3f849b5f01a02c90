"""The convergence monitors, on synthetic traces."""

import numpy as np
import pytest
from scipy import signal

from randsat_ray.population import PopulationModel, run_population
from randsat_ray.population.convergence import (
    DoublingMonitor,
    EarlyStopping,
    FixedSchedule,
    PlateauMonitor,
    RelaxationMonitor,
    Stage,
    StationarityMonitor,
)
from randsat_ray.population.convergence.plateaus import MAX_BURN_IN_FACTOR
from randsat_ray.population.convergence.relaxation import has_relaxed, is_stationary
from randsat_ray.population.models.sat_decimation import DEFAULT_ITERATIONS

SIZE = 65536
INDICES = np.arange(5000)


class ReplayModel(PopulationModel):
    """Measures the given arrays, one entry per iteration."""

    max_batch_size = len(INDICES)

    def __init__(self, observables):
        self.observables = observables

    def initialize_state(self, generator):
        return {}

    def update_state(self, state, iteration):
        pass

    def measure_observables(self, state, iteration):
        return {
            name: values[iteration.index :][: iteration.count] for name, values in self.observables.items()
        }


def replay_trace(monitor, x, **other_observables):
    return run_population(ReplayModel({"x": x, **other_observables}), np.zeros(2, np.uint64), monitor)


def draw_autoregression(relaxation_time, seed, initial_offset=0.0):
    """Return a series of mean 0 and stationary variance 1, which starts `initial_offset` away."""
    rate = np.exp(-1 / relaxation_time)
    innovations = np.random.default_rng(seed).normal(0, np.sqrt(1 - rate**2), len(INDICES))
    return signal.lfilter([1], [1, -rate], innovations) + initial_offset * rate**INDICES


@pytest.mark.parametrize("relaxation_time", [0.1, 2, 5])
def test_default_monitor_accepts_a_relaxed_series_without_bias(relaxation_time):
    results = [replay_trace(200, draw_autoregression(relaxation_time, seed, 100)) for seed in range(300)]
    means = np.array([result.compute_mean("x") for result in results])
    assert sum(not result.converged for result in results) <= 3
    assert abs(means.mean()) < 4 * means.std() / np.sqrt(len(means))


@pytest.mark.parametrize(("relaxation_time", "initial_offset"), [(300, 0), (300, 100), (100, 1000)])
def test_default_monitor_rejects_slow_relaxation(relaxation_time, initial_offset):
    for seed in range(50):
        assert not replay_trace(200, draw_autoregression(relaxation_time, seed, initial_offset)).converged


@pytest.mark.parametrize(
    "mean",
    [
        INDICES / 20,
        1e4 / (1 + INDICES),
        20 * (-1) ** INDICES,
        20 * (INDICES > 150),
        np.where(INDICES > 150, np.nan, 0),
    ],
    ids=["drift", "power law", "period 2", "jump while measured", "NaN while measured"],
)
def test_default_monitor_rejects_a_nonstationary_mean(mean):
    assert not replay_trace(200, mean + draw_autoregression(0.1, seed=0)).converged


@pytest.mark.parametrize(
    "x", [0.0 * INDICES, 0.9**INDICES, 3 - 0.9**INDICES], ids=["constant", "decay to 0", "decay to 3"]
)
def test_default_monitor_accepts_noiseless_convergence(x):
    result = replay_trace(200, x)
    assert result.converged
    assert result.compute_mean("x") == pytest.approx(x[-1], abs=1e-12)


def test_default_monitor_tests_every_scalar_observable_unless_they_are_named():
    observables = {"x": 0.0 * INDICES, "drift": 1.0 * INDICES, "vector": np.outer(INDICES, [1, 2])}
    result = replay_trace(200, **observables)
    assert (result.converged, result.trace.burn_in_length, len(result.trace)) == (False, 800, 1600)
    result = replay_trace(StationarityMonitor(200, ["x"]), **observables)
    assert (result.converged, result.trace.burn_in_length, len(result.trace)) == (True, 100, 200)


def test_default_monitor_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="iterations must be at least 16, got 15"):
        StationarityMonitor(15)
    with pytest.raises(ValueError, match=r"needs \['y'\] among the scalar observables, which are \['x'\]"):
        replay_trace(StationarityMonitor(200, ["y"]), INDICES)
    with pytest.raises(ValueError, match="needs at least one"):
        replay_trace(200, np.outer(INDICES, [1, 2]))


def test_has_relaxed_requires_a_plateau():
    iterations = np.arange(1, 41)
    assert has_relaxed(1 - 0.8**iterations)
    assert has_relaxed(0.0 * iterations)
    assert not has_relaxed(1 - 0.95**iterations)
    assert not has_relaxed(np.log(iterations))


@pytest.mark.parametrize(
    ("level", "noise", "expected"), [(1.3, 0.01, False), (0.7, 0.01, False), (1.3, 0.1, True)]
)
def test_is_stationary_ignores_a_change_of_level_within_the_noise(level, noise, expected):
    assert is_stationary(np.repeat([1, level], 8), np.full(16, noise**2), burn_in_length=8) == expected


@pytest.mark.parametrize(
    ("rate", "burn_in_length", "converged"), [(0.5, 20, True), (0.9, 60, True), (0.999, 160, False)]
)
def test_relaxation_monitor_extends_the_burn_in_by_whole_stages(rate, burn_in_length, converged):
    result = replay_trace(RelaxationMonitor("x", stage_length=20, measurement_length=80), 1 - rate**INDICES)
    assert (result.trace.burn_in_length, len(result.trace)) == (burn_in_length, burn_in_length + 80)
    assert result.converged == converged


@pytest.mark.parametrize(("transient_length", "length"), [(0, 101), (60, 404), (4000, 1616)])
def test_doubling_monitor_measures_the_second_half(transient_length, length):
    result = replay_trace(DoublingMonitor("x", 101, SIZE), np.maximum(transient_length - INDICES, 0) / 4000)
    assert (result.trace.burn_in_length, len(result.trace)) == (length // 2, length)


@pytest.mark.parametrize(
    ("threshold", "length", "converged"), [(12, 20, False), (22, 25, False), (99, 60, True)]
)
def test_early_stopping_checks_at_intervals_and_at_the_end_of_a_stage(threshold, length, converged):
    schedule = FixedSchedule([Stage(25, 25), Stage(25, 60)], lambda _: True)
    monitor = EarlyStopping(schedule, lambda trace: trace["x"][-1] > threshold, lambda _: False, 10)
    result = replay_trace(monitor, INDICES)
    assert (len(result.trace), result.converged) == (length, converged)


def create_plateau_monitor(is_decreasing=True):
    return PlateauMonitor("x", DEFAULT_ITERATIONS, SIZE, is_decreasing)


def run_saddle_node(distance, seed):
    """Monitor a trace that falls from 0.7 to a plateau near 0.5, which exists if `distance` is positive."""
    level, levels = 0.7, []
    for noise in np.random.default_rng(seed).normal(0, 0.4 / SIZE**0.5, 9 * DEFAULT_ITERATIONS).tolist():
        level = max(level + 0.03 * distance - 0.3 * (level - 0.5) ** 2 + noise, 0)
        levels.append(level)
    return replay_trace(create_plateau_monitor(), np.array(levels))


@pytest.mark.parametrize("distance", [-0.1, -0.03, 0.03, 0.3])
def test_plateau_monitor_is_correct_and_converged_far_from_a_spinodal(distance):
    limit = 0.5 + (0.1 * distance) ** 0.5 if distance > 0 else 0
    for result in (run_saddle_node(distance, seed) for seed in range(20)):
        assert result.converged
        assert create_plateau_monitor().compute_level(result.trace) == pytest.approx(limit, rel=0.03, abs=0)


@pytest.mark.parametrize("distance", [-0.008, -0.004, 0.004, 0.008])
def test_plateau_monitor_rarely_accepts_the_wrong_branch_near_a_spinodal(distance):
    results, monitor = [run_saddle_node(distance, seed) for seed in range(40)], create_plateau_monitor()
    assert (
        sum(result.converged and monitor.is_extinct(result.trace) == (distance > 0) for result in results)
        <= 2
    )
    assert all(result.trace.burn_in_length <= MAX_BURN_IN_FACTOR * DEFAULT_ITERATIONS for result in results)


@pytest.mark.parametrize(
    ("before", "after", "jump_index"),
    [(0.5, 0.0, 200), (0.5, 0.2, 200), (0.3, 0.9, 250)],
    ids=["extinction", "downward jump", "upward jump"],
)
def test_plateau_monitor_rejects_a_change_of_branch_while_measuring(before, after, jump_index):
    noise = np.random.default_rng(0).normal(1, 0.004, 5000)
    monitor = create_plateau_monitor(is_decreasing=after < before)
    result = replay_trace(monitor, np.where(jump_index > INDICES, before, after) * noise)
    assert monitor.has_reached_plateau(result.trace)
    assert not result.converged


def test_plateau_monitor_rejects_a_jump_after_a_stall():
    noise = np.random.default_rng(0).normal(1, 0.004, 5000)
    monitor = create_plateau_monitor(is_decreasing=False)
    result = replay_trace(monitor, np.concatenate([[0.32], np.full(99, 0.3), np.full(4900, 0.9)]) * noise)
    assert monitor.has_reached_plateau(result.trace)
    assert not result.converged
