"""The selection of strategies and allocators, the strategy interface, and the imports of the package."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from synthetic_transitions import DEFAULT_SPECIFICATION, make_noiseless_sampler, run_synthetic_search

from randsat_ray import installation
from randsat_ray.search import size_allocation
from randsat_ray.search.driver import create_allocator
from randsat_ray.search.specification import FixedSize, FormulaSizes, PopulationDoubling
from randsat_ray.search.strategies import create_strategy
from randsat_ray.search.strategies.base import SearchStrategy, Step
from randsat_ray.statistics.curves import estimate_from_bracket
from randsat_ray.sweep import searches
from randsat_ray.sweep.reader import read_sweep


@pytest.mark.parametrize(
    ("find", "quantity_kind", "level", "size_plan", "expected"),
    [
        ("crossing", "probability", 0.5, FixedSize(), "CrossingStrategy"),
        ("crossing", "mean", 0.5, FormulaSizes((100,)), "CrossingStrategy"),
        ("crossing", "exact", 0.5, FixedSize(), "ExactCrossingStrategy"),
        ("crossing", "mean", 0, FixedSize(), "WindowStrategy"),
        ("crossing", "exact", 0, FixedSize(), "WindowStrategy"),
        ("onset", "mean", 0, FormulaSizes((100,)), "OnsetStrategy"),
        ("onset", "exact", 0, FixedSize(), "ExactOnsetStrategy"),
        ("onset", "mean", 0, PopulationDoubling(3), "PopulationOnsetStrategy"),
        ("jump", "exact", 0, FixedSize(), "JumpStrategy"),
        ("jump", "mean", 0, PopulationDoubling(3), "JumpStrategy"),
    ],
)
def test_specification_selects_the_strategy(find, quantity_kind, level, size_plan, expected):
    specification = DEFAULT_SPECIFICATION._replace(
        find=find, quantity_kind=quantity_kind, level=level, size_plan=size_plan
    )
    assert type(create_strategy(specification)).__name__ == expected


@pytest.mark.parametrize(
    ("size_plan", "expected"),
    [
        (FixedSize(), "SizeAllocator"),
        (FormulaSizes((100,)), "SizeAllocator"),
        (FormulaSizes((100, 200)), "ExtrapolationAllocator"),
        (PopulationDoubling(3), "DoublingAllocator"),
    ],
)
def test_size_plan_selects_the_allocator(size_plan, expected):
    assert type(create_allocator(DEFAULT_SPECIFICATION._replace(size_plan=size_plan))).__name__ == expected


class PeakStrategy(SearchStrategy):
    """Brackets the maximum on successively finer scans."""

    def generate_steps(self, probes):
        location, interval_count = None, 4
        while True:
            yield Step(location, probes.make_scan_requests(interval_count, 2))
            curve = probes.compute_curve()
            index = np.argmax(curve.mean)
            location = estimate_from_bracket(curve.x[index - 1], curve.x[index + 1])
            interval_count *= 2


def test_new_strategy_gets_stopping_and_extrapolation_from_the_driver(monkeypatch):
    monkeypatch.setattr(size_allocation, "create_strategy", lambda specification: PeakStrategy())
    sampler = make_noiseless_sampler(lambda n, x: -((x - 0.4 - 20 / n) ** 2))
    size_plan = FormulaSizes((200, 400, 1600), exponent=1)
    estimates = run_synthetic_search(sampler, quantity_kind="mean", size_plan=size_plan, stderr=0.01)
    assert {estimate.status for estimate in estimates} == {"done"}
    assert [estimate.value for estimate in estimates] == pytest.approx([0.5, 0.45, 0.4125, 0.4], abs=0.02)


@pytest.mark.parametrize("path", ["search/strategies/jump.py", "statistics/local_fit.py"])
def test_search_identifier_changes_with_strategies_and_fits(monkeypatch, tmp_path, path):
    for package in ("search", "statistics"):
        shutil.copytree(installation.PACKAGE_DIRECTORY / package, tmp_path / package)
    monkeypatch.setattr(installation, "PACKAGE_DIRECTORY", tmp_path)
    monkeypatch.setattr(searches, "hash_sources", installation.hash_sources.__wrapped__)  # without its cache
    block = {"experiment": "xorsat.bpgd", "method": "theory", "quantity": "success", "level": 0.5, "k": 3}
    sweep = {"threshold": [block | {"d": {"between": [1, 2]}}]}
    original_identifier = read_sweep(sweep).searches[0].identifier
    assert read_sweep(sweep).searches[0].identifier == original_identifier
    (tmp_path / path).write_text("# edited")
    assert read_sweep(sweep).searches[0].identifier != original_identifier


def test_sweep_reader_does_not_import_the_driver():
    code = "import sys, randsat_ray.sweep.reader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    search_modules = [name for name in modules if name.startswith("randsat_ray.search.")]
    assert search_modules == ["randsat_ray.search.specification"]
    assert "scipy.special" not in modules
