"""Sweeps as people type or compute them: each gives the intended grid, or a message with the fix."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import randsat_ray
from randsat_ray.sweep.reader import read_sweep
from support import TOYS

STUDY = {"experiment": "xorsat.decimation", "method": "instances", "k": 3, "d": 2, "theta": 0, "n": 100}
HEADER = '[[study]]\nexperiment = "xorsat.boundaries"\nk = 3\n'


def read_values(key, grid):
    requests = read_sweep({"study": [STUDY | {key: grid}]}).requests.values()
    return [request.point.to_dict()[key] for request in requests]


@pytest.mark.parametrize(
    ("key", "grid", "expected"),
    [
        ("n", np.geomspace(16, 1024, 7), [16, 32, 64, 128, 256, 512, 1024]),
        ("n", np.logspace(1, 7, 7), [10**power for power in range(1, 8)]),
        ("theta", np.arange(0.3, -0.01, -0.1), [0.3, 0.2, 0.1, 0]),
        ("theta", np.arange(0.3, -0.01, -0.1).tolist(), [0.3, 0.2, 0.1, 0]),
        ("d", np.arange(2.2, 2.7995, 0.001), [step / 1000 for step in range(2200, 2800)]),
        ("theta", np.array([0.1, 0.3], np.float32), [0.1, 0.3]),
        ("theta", np.geomspace(1e-20, 1, 3), [1e-20, 1e-10, 1]),
        ("theta", [0.0, 0.5, 0.999999999999999], [0, 0.5, 0.999999999999999]),
        ("theta", np.linspace(0, 1, 4), [0, 0.333333333333333, 0.666666666666667, 1]),
    ],
)
def test_computed_grid_loses_only_rounding_noise(key, grid, expected):
    assert read_values(key, grid) == expected


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("d = 2.", "write 2.0"),
        ("d = [2., 3.]", "write 2.0"),
        ("d = .1", "write 0.1"),
        ("d = 0,1", "decimals as 0.1"),
        ("d = [2,2, 2,4]", "repeats the value 2"),
        ("d = [1,5, 2,4]", "Write 1.5 for a decimal, or 1, 5 for two"),
        ("n = [1,000, 2,000]", "thousands as 1000"),
        ("n = 2^10", "no arithmetic"),
        ("exact = False", "lower case"),
        ("method = “theory”", "straight quotes"),
        ("method = theory", "in quotes"),
        ("d =\u00a02", "no-break"),
        ("θ = 0.1", "as theta"),
        ('d = "0.1:2:0.1"', "{ from = "),
        ("d = 0.1:2:0.1", "{ from = "),
        ('d = "2.5"', "without quotes"),
        ("d = [1 2]", "with commas"),
        ("[study]\n[study]", "[[study]]"),
        pytest.param("d = 0x" + "f" * 100_000, "d is out of range", id="hexadecimal"),
        pytest.param("d = " + "[" * 100 + "]" * 100, "d is nested", id="nested"),
    ],
)
def test_mistyped_line_gets_a_hint(cli, line, hint):
    Path("s.toml").write_text(HEADER + line, "utf-8")
    assert hint in cli("run", "s.toml", expect=2).err


@pytest.mark.parametrize(
    ("kind", "grid"),
    [
        ("threshold", "d = { between = [2, 3] }\ntheta = { from = 0, to = 1, points = 10000 }"),
        ("study", "d = 2\ntheta = { from = 0, to = 1, points = 1000000 }"),
    ],
)
def test_limits_apply_across_blocks(cli, kind, grid):
    Path("s.toml").write_text(
        f'[[{kind}]]\nexperiment = "xorsat.decimation"\nmethod = "theory"\nk = 3\n{grid}\n' * 5000
    )
    assert "over the limit" in cli("run", "s.toml", expect=2).err


@pytest.mark.parametrize("grid", [range(10**12), itertools.count()], ids=["range", "iterator"])
def test_unbounded_iterable_is_rejected(grid):
    with pytest.raises(randsat_ray.InputError, match="more values than the limit"):
        read_values("n", grid)


@pytest.mark.parametrize(
    ("name", "alternative"), [("alpha", "declare `k` and `d`"), ("level", "'level_value'")]
)
def test_reserved_parameter_name_gets_reason_and_alternative(cli, name, alternative):
    Path("mine.py").write_text(TOYS.read_text().replace("    sleep_seconds: float", f"    {name}: float"))
    message = cli("experiments", "--load=mine.py", expect=2).err
    assert "because sweep files use" in message
    assert alternative in message
