"""Samples of every built-in method stay the same while its version does.

After raising a version, run this file. It pins the new version and keeps every other entry.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from randsat_ray.declaration import catalogue
from randsat_ray.sweep.evaluation import Batch, Task, evaluate_batch
from randsat_ray.sweep.reader import read_sweep

PINS_PATH = Path(__file__).with_name("pinned_samples.json")
SEED, SAMPLE_COUNT = 11, 3
# Processors differ in vector width and in fused multiply-add, which changes rounding.
EXACT, DOUBLE, SINGLE = 0.0, 1e-9, 1e-5
SMALL_POPULATION = {"population_size": 8192}
SOLVERS = ["pure_literal", "unit_clause", "guc", "walksat", "fms", "annealing", "complete"]

# Experiment, method, tolerance, keys of the study.
CASES = [
    ("sat.bpgd", "instances", EXACT, {"k": 3, "alpha": [3, 4.2], "n": 40}),
    ("sat.bpgd", "instances", EXACT, {"k": 3, "alpha": 4.2, "n": 20, "guide": "oracle"}),
    ("sat.clustering", "population", SINGLE, {"k": 4, "alpha": [8, 9.5], **SMALL_POPULATION}),
    ("sat.decimation", "population", SINGLE, {"k": 4, "alpha": 7, "theta": 0.3, **SMALL_POPULATION}),
    ("sat.decimation", "instances", SINGLE, {"k": 3, "alpha": 2.5, "theta": [0.2, 0.5], "n": 100}),
    ("sat.entropy", "theory", DOUBLE, {"k": [2, 3], "d": 1.5, "beta": [2, "inf"]}),
    ("sat.entropy", "population", SINGLE, {"k": 3, "d": 6, "beta": [2, "inf"], **SMALL_POPULATION}),
    ("sat.entropy", "instances", DOUBLE, {"k": [2, 3], "d": 1.8, "n": 30, "counter": ["exact", "bethe"]}),
    ("sat.pure_literal", "theory", DOUBLE, {"k": 3, "d": [4, 6]}),
    ("sat.pure_literal", "instances", EXACT, {"k": 3, "d": [4, 6], "n": 300, "literals": 2}),
    ("sat.solve", "instances", EXACT, {"k": 3, "alpha": [1.2, 3.8], "n": 60, "algorithm": SOLVERS}),
    ("sat.solve", "instances", EXACT, {"k": 3, "alpha": 4.1, "n": 500, "algorithm": "sid"}),
    ("sat.survey", "theory", DOUBLE, {"k": 3, "d": [10, 12.6]}),
    ("sat.survey", "population", SINGLE, {"k": 3, "d": 12.6, **SMALL_POPULATION}),
    ("sat.thresholds", "theory", 1e-6, {"k": 2}),
    ("sat.thresholds", "theory", 1e-6, {"k": 4}),
    ("sat.uniqueness", "theory", DOUBLE, {"k": 3, "d": [2, 4]}),
    ("sat.uniqueness", "population", SINGLE, {"k": 3, "d": [2, 4], **SMALL_POPULATION}),
    ("twosat.overlap", "theory", DOUBLE, {"d": 0.9, "t": 0.5}),
    ("twosat.overlap", "population", SINGLE, {"d": 0.9, "t": 0.5, **SMALL_POPULATION}),
    ("twosat.overlap", "instances", DOUBLE, {"d": 0.9, "t": 0.5, "n": 300, "clauses": ["fixed", "poisson"]}),
    ("twosat.variance", "theory", DOUBLE, {"d": 0.9}),
    ("twosat.variance", "population", SINGLE, {"d": 0.9, **SMALL_POPULATION}),
    ("twosat.variance", "instances", DOUBLE, {"d": 1.6, "n": 200, "prune": [False, True]}),
    ("xorsat.boundaries", "theory", DOUBLE, {"k": 3, "d": [1.5, 2.4]}),
    ("xorsat.bpgd", "theory", DOUBLE, {"k": 3, "d": 1.5}),
    ("xorsat.bpgd", "instances", EXACT, {"k": 3, "d": 1.9, "n": 500, "clauses": ["fixed", "poisson"]}),
    ("xorsat.decimation", "theory", DOUBLE, {"k": [3, 4], "d": 2.6, "theta": [0.02, 0.12]}),
    ("xorsat.decimation", "population", EXACT, {"k": 3, "d": 2.4, "theta": 0.08, **SMALL_POPULATION}),
    ("xorsat.decimation", "instances", EXACT, {"k": 3, "d": 2.4, "theta": [0.02, 0.12], "n": 1000}),
    ("xorsat.potential", "theory", DOUBLE, {"k": 3, "d": 2.4, "theta": 0.1, "z": 0.6}),
    ("xorsat.solutions", "theory", DOUBLE, {"k": 3, "d": 2.6}),
    ("xorsat.solutions", "instances", EXACT, {"k": 3, "d": [2.6, 2.8], "n": 500}),
    ("xorsat.thresholds", "theory", DOUBLE, {"k": [3, 5]}),
]


def list_points(experiment, method, keys):
    sweep = read_sweep({"seed": SEED, "study": [{"experiment": experiment, "method": method, **keys}]})
    return [request.point for request in sweep.requests.values()]


def compute_samples(point):
    """Return each quantity's values and flags. A histogram is reduced to one weighted sum of its bins."""
    method = point.method
    task = Task([point.values], 0, SAMPLE_COUNT, SAMPLE_COUNT)
    (outcome,) = evaluate_batch(Batch(method.experiment.name, method.name, point.seed, [task], 1e9))
    assert outcome.failure is None
    records = np.frombuffer(outcome.records[0], method.record_dtype)
    samples = {}
    for name in records.dtype.names:
        column = records[name]
        values = column["value"].reshape(len(records), -1)
        weights = np.linspace(1, 0, values.shape[1]) ** 2
        flags = [
            "".join(str(int(each)) for each in column[flag]) for flag in ("converged", "defined", "decided")
        ]
        samples[name] = {"values": (values @ weights).tolist(), "flags": " ".join(flags)}
    return samples


@pytest.mark.parametrize(
    ("experiment", "method", "tolerance", "keys"), CASES, ids=[f"{case[0]}-{case[1]}" for case in CASES]
)
def test_samples_match_pinned_values(experiment, method, tolerance, keys):
    pins = json.loads(PINS_PATH.read_text())
    for point in list_points(experiment, method, keys):
        assert point.compute_identifier() in pins, f"the identifier or version of {point} changed"
        expected_samples, samples = pins[point.compute_identifier()]["samples"], compute_samples(point)
        assert samples.keys() == expected_samples.keys()
        for name, expected in expected_samples.items():
            expected_values = pytest.approx(expected["values"], rel=tolerance, abs=tolerance / 10)
            assert samples[name] == {"values": expected_values, "flags": expected["flags"]}, (
                f"{name}: {point}"
            )


def test_every_built_in_method_is_pinned():
    methods = {
        (name, method)
        for name in catalogue.BUILT_IN_EXPERIMENTS
        for method in catalogue.find_experiment(name).methods
    }
    assert {case[:2] for case in CASES} == methods


def write_pins():
    previous = json.loads(PINS_PATH.read_text()) if PINS_PATH.exists() else {}
    lines = []
    for experiment, method, _, keys in CASES:
        for point in list_points(experiment, method, keys):
            pin = previous.get(point.compute_identifier()) or {
                "point": f"{point}, version {point.method.version}",
                "samples": compute_samples(point),
            }
            lines.append(f'"{point.compute_identifier()}": {json.dumps(pin)}')
    PINS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_pins()
