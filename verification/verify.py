"""Run the sweeps that reproduce the sources, check each published and reference value, and calibrate.

    python verification/verify.py [STORE]

The store, verify.db by default, is kept, so a second run computes only label has changed.
"""

import csv
import sys
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import calibration
from condensation_table import check_table
from guc_limit import compute_guc_limit

import randsat_ray
from randsat_ray.declaration import catalogue
from randsat_ray.formats.tables import Table, format_text, format_with_error

ROOT = Path(__file__).parents[1]
AXES = ("k", "d", "theta", "t")
# Tolerances, in standard errors.
PUBLISHED_TOLERANCE = 3
SAMPLED_TOLERANCE = 4  # there are many such checks, and their errors come from few samples
INSTANCE_OPTIONS = {
    "sat.entropy": {"n": 100_000, "samples": 16, "counter": "bethe"},
    "sat.decimation": {"n": 3000, "samples": 32},
    "twosat.overlap": {"n": 100_000, "samples": 100},
    "twosat.variance": {"n": 1000, "samples": 10_000},
}
DEFAULT_INSTANCE_OPTIONS = {"n": 100_000, "samples": 400}
QUOTED_ERRORS = {("Mertens", 3): 1.5e-4}  # in alpha, by first author and k; else half the last digit


class Check(NamedTuple):
    label: str
    value: float
    stderr: float
    status: str
    expected: float
    tolerance: float
    source: str

    @property
    def is_passed(self):
        return self.status == "done" and abs(self.value - self.expected) <= self.tolerance

    def format_cells(self):
        actual = format_with_error(self.value, self.stderr) if self.status == "done" else self.status
        verdict = "pass" if self.is_passed else "FAIL"
        return verdict, self.label, actual, self.expected, f"{self.tolerance:.1e}", self.source


def read_reference_rows():
    with (ROOT / "tests/reference.csv").open() as file:
        return list(csv.DictReader(file))


def parse_point(row, method):
    return {axis: float(row[axis]) for axis in AXES if row[axis] and axis in method.settings}


def build_study(row, method):
    study = {"experiment": row["experiment"], "method": method.name, **parse_point(row, method)}
    if method.name == "instances":
        study |= INSTANCE_OPTIONS.get(row["experiment"], DEFAULT_INSTANCE_OPTIONS)
    return study


def check_reference_values(rows, db):
    """Compute each row by every method that has its quantity."""
    cases = [
        (row, method)
        for row in rows
        for method in catalogue.find_experiment(row["experiment"]).methods.values()
        if row["quantity"] in method.scalar_quantities
    ]
    studies = [build_study(row, method) for row, method in cases]
    results = randsat_ray.run({"name": "reference", "study": studies}, db).to_dict("records")
    for row, method in cases:
        point = parse_point(row, method)
        selector = point | {
            "experiment": row["experiment"],
            "method": method.name,
            "quantity": row["quantity"],
        }
        (result,) = (result for result in results if selector.items() <= result.items())
        value, stderr, status = result["value"], result["stderr"], result["status"]
        tolerance = float(row["tolerance"]) + (SAMPLED_TOLERANCE * stderr if method.is_sampled else 0)
        assignments = " ".join(f"{key}={value:g}" for key, value in point.items())
        label = f"{row['quantity']} of {method}, {assignments}"
        yield Check(label, value, stderr, status, float(row["value"]), tolerance, "reference")


def find_independent_value(row, references):
    """Return (alpha, error, origin) if the published value disagrees with the equations, else None."""
    if (row.source.partition(",")[0], row.k) == ("Mertens", 4):
        selector = {"experiment": "sat.thresholds", "k": "4", "quantity": "d_sat"}
        (reference,) = (reference for reference in references if selector.items() <= reference.items())
        return float(reference["value"]) / 4, float(reference["tolerance"]) / 4, "reference"
    if (row.name, row.experiment, row.k) == ("condensation", "sat.clustering", 5):
        return 20.787, 0.002, "condensation.py"  # too slow to repeat here; see docs/methods/decimation.md
    if row.algorithm == "guc":
        return compute_guc_limit(row.k), 1e-3, "the equations of GUC"
    return None


def check_published_values(references, db):
    query = "SELECT * FROM thresholds WHERE published IS NOT NULL AND n IS NULL ORDER BY experiment, name, k"
    thresholds = randsat_ray.sql(query, db).drop_duplicates(["experiment", "name", "method", "k", "value"])
    for row in thresholds.itertuples():
        scale = row.k if row.axis == "d" else 1
        last_digit = 10.0 ** Decimal(f"{row.published / scale:.9g}").as_tuple().exponent
        error = QUOTED_ERRORS.get((row.source.partition(",")[0], row.k), last_digit / 2)
        expected, source = row.published / scale, row.source
        if independent := find_independent_value(row, references):
            expected, error, origin = independent
            source = f"{origin}, NOT the {row.published:g} of {row.source}"
        tolerance = PUBLISHED_TOLERANCE * row.stderr + scale * error
        label = f"{row.name} ({row.axis}) of {row.experiment} by {row.method}, k={row.k}"
        yield Check(label, row.value, row.stderr, row.status, scale * expected, tolerance, source)


def main(db="verify.db"):
    incomplete_sweeps = [
        path.name
        for path in sorted((ROOT / "sweeps").glob("*.toml"))
        if randsat_ray.run(path, db)["status"].isin(["failed", "partial"]).any()
    ]
    rows = read_reference_rows()
    checks = [*check_reference_values(rows, db), *check_published_values(rows, db)]
    checks += [
        Check(label, value, stderr, "done", expected, tolerance, "theory/sat/condensation.csv")
        for label, value, stderr, expected, tolerance in check_table()
    ]
    is_calibrated = calibration.measure_coverage(calibration.CASES)
    columns = ["", "check", "actual", "expected", "tolerance", "source"]
    print(format_text(Table(columns, [check.format_cells() for check in checks])))
    for name in incomplete_sweeps:
        print(f"FAIL: {name} has points that failed or are unfinished.")
    if not is_calibrated:
        print("FAIL: the 95% intervals are below their coverage target.")
    verdicts = [*(check.is_passed for check in checks), is_calibrated, *[False] * len(incomplete_sweeps)]
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
