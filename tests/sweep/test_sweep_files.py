import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from randsat_ray.sweep.reader import read_sweep
from support import write_sweep

BPGD = {"experiment": "xorsat.bpgd", "method": "instances", "k": 3, "d": 1.5, "n": 100}


def make_study(**changes):
    return {key: value for key, value in (BPGD | changes).items() if value is not None}


def read_requests(*studies, **top_level_keys):
    return read_sweep({**top_level_keys, "study": list(studies)}).requests


def read_values(key, **changes):
    return [request.point.to_dict()[key] for request in read_requests(make_study(**changes)).values()]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (make_study(d=[0.1, 0.2, 0.3]), make_study(d={"from": 0.1, "to": 0.3, "step": 0.1})),
        (make_study(d=0.3), make_study(d=0.1 + 0.2)),
        (make_study(k=4, d=2), make_study(k=4.0, d=2.0)),
        (make_study(d=0.0), make_study(d=-0.0)),
        (make_study(d=6.3), make_study(d=None, alpha=2.1)),
        (make_study(d=1), make_study(d=None, alpha=1 / 3)),
        (make_study(), dict(reversed(make_study().items()))),
        (make_study(), make_study(clauses="fixed")),
        (make_study(), make_study(method=np.array(["instances"] * 2))),
        (make_study(n=100000), make_study(n=1e5)),
        (make_study(), make_study(samples=5)),
        (make_study(k=[3, 4], d=[1, 1.5]), make_study(k=np.arange(3, 5), d=np.linspace(1, 1.5, 2))),
    ],
)
def test_point_identifier_is_independent_of_notation(first, second):
    assert read_requests(first, name="a").keys() == read_requests(second, name="b").keys()


def test_point_identifier_depends_on_each_parameter_and_seed():
    variants = [
        make_study(),
        make_study(k=4),
        make_study(d=1.5000001),
        make_study(n=101),
        make_study(clauses="poisson"),
    ]
    assert len(read_requests(*variants).keys() | read_requests(make_study(), seed=1).keys()) == 6


def test_identifiers_never_change():
    assert list(read_requests(make_study(), seed=1)) == ["c7f337a31ba3dd181fa8"]


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [
        ({"from": 0, "to": 1, "step": 0.3}, [0, 0.3, 0.6, 0.9]),
        ({"from": 1, "to": 0.8, "step": -0.1}, [1, 0.9, 0.8]),
        ({"from": 0, "to": 1, "points": 4}, [0, 0.333333333333, 0.666666666667, 1]),
        ({"from": 0.01, "to": 1, "points": 3, "scale": "log"}, [0.01, 0.1, 1]),
        ({"from": 2, "to": 2, "step": 1}, [2]),
    ],
)
def test_range_expands_to_expected_values(raw_value, expected):
    assert read_values("d", d=raw_value) == expected


def test_sizes_on_a_log_scale_are_rounded():
    assert read_values("n", n={"from": 100, "to": 1e3, "points": 3, "scale": "log"}) == [100, 316, 1000]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 9999), st.integers(1, 999), st.integers(0, 30), st.integers(1, 6))
def test_range_values_equal_decimal_literals(start, step, steps, decimals):
    raw_value = [float(Decimal(start + i * step).scaleb(-decimals)) for i in range(steps + 1)]
    assert (
        read_values("d", d={"from": raw_value[0], "to": raw_value[-1], "step": step / 10**decimals})
        == raw_value
    )


@pytest.mark.parametrize(
    ("alpha", "n", "m"), [(0.5, 5, 3), (0.145, 100, 15), (0.285, 100, 29), (0.144, 100, 14)]
)
def test_clause_count_rounds_half_up(alpha, n, m):
    (request,) = read_requests(make_study(d=None, alpha=alpha, n=n)).values()
    assert request.point.build_parameters().m == m


def test_cases_override_keys_and_their_alternatives():
    rule = {"quantity": "success", "stderr": 0.1, "max_samples": 50}
    cases = [{"n": 200}, {"alpha": 0.4, "until": rule}, {"method": "theory"}]
    actual = [
        (request.point.values, request.sampling_target.max_sample_count)
        for request in read_requests(make_study(samples=7, cases=cases)).values()
    ]
    assert actual == [((3, 1.5, 200, "fixed"), 7), ((3, 1.2, 100, "fixed"), 50), ((3, 1.5), 1)]


def test_keys_apply_to_the_methods_that_take_them():
    assert len(read_requests(make_study(method=["theory", "instances"], n=[100, 200], samples=5))) == 3


STOPPING_RULE = {"quantity": "success", "stderr": 0.1}


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"n": 2.5}, ["n = 2.5", "whole number"]),
        ({"n": "1000"}, ['n = "1000"', "whole number"]),
        ({"k": True}, ["k = true", "whole number"]),
        ({"d": "1,5"}, ['d = "1,5"', "a number"]),
        ({"d": [[1, 2]]}, ["d = [1, 2]"]),
        ({"sample": 10}, ["'sample'", "Did you mean 'samples'"]),
        ({"theta": 0.1}, ["'theta' is not a key of xorsat.bpgd"]),
        ({"seed": 1}, ["'seed'", "top of the file"]),
        ({"method": "theory"}, ["'n'", "instances"]),
        ({"method": "theory", "n": None, "samples": 5}, ["'samples'"]),
        ({"alpha": 0.5}, ["'alpha'", "'d'", "not both"]),
        ({"samples": 5, "until": STOPPING_RULE}, ["'samples'", "'until'", "not both"]),
        ({"d": None}, ["'d' (or 'alpha')"]),
        ({"method": None}, ["'method' is missing"]),
        ({"method": "instance"}, ["Did you mean 'instances'"]),
        ({"experiment": "xorsat.bpdg"}, ["Did you mean 'xorsat.bpgd'"]),
        ({"experiment": "toy.coin", "k": None, "n": None, "theta": 1.5}, ["theta = 1.5", "from 0 to 1"]),
        ({"d": float("nan")}, ["d = nan", "from 0 to"]),
        ({"d": float("inf")}, ["d = inf"]),
        ({"d": None, "alpha": -1}, ["alpha = -1"]),
        ({"k": 2}, ["k = 2", "from 3 to 64"]),
        ({"n": 2}, ["n = 2", "at least k = 3"]),
        ({"n": 1e12}, ["n = ", "to 1e+08"]),
        ({"n": 1e8, "d": 100}, ["d times n", "limit"]),
        ({"clauses": "Poisson"}, ['"fixed" or "poisson"']),
        ({"d": []}, ["d is an empty list"]),
        ({"samples": 0}, ["samples = 0"]),
        ({"samples": [1, 2]}, ["samples = [1, 2]"]),
        ({"d": {"from": 0, "to": 1, "step": 0}}, ["d: step = 0", "above 0"]),
        ({"d": {"from": 1, "to": 0, "step": 0.1}}, ["d: step = 0.1", "below 0"]),
        ({"d": {"from": 0, "to": 1, "step": 1e-12}}, ["d: step = 1e-12", "limit of 2,000,000"]),
        ({"d": {"from": 0, "to": 1e300, "step": 1e-300}}, ["d: step", "limit"]),
        ({"d": {"from": 0, "to": 1, "steps": 3}}, ["Did you mean 'step'"]),
        ({"d": {"from": 0, "to": 1}}, ["'step' or 'points'"]),
        ({"d": {"from": 0, "to": 1, "points": 3, "scale": "log"}}, ["above 0"]),
        ({"n": {"from": 10, "to": 11, "points": 3}}, ["n = 10.5"]),
        ({"d": {"from": 0, "to": 1, "points": 1e6}, "k": [3, 4, 5]}, ["1,000,000 of d", "limit"]),
        ({"until": 0.1}, ["until", "table"]),
        ({"until": STOPPING_RULE | {"quantity": "sucess"}}, ["until", "Did you mean 'success'"]),
        ({"until": STOPPING_RULE | {"stderr": 0}}, ["until: stderr = 0", "above 0"]),
        ({"until": STOPPING_RULE | {"max_sample": 5}}, ["Did you mean 'max_samples'"]),
        ({"cases": []}, ["cases is an empty list"]),
        ({"cases": [3]}, ["list of tables"]),
        ({"cases": [{"k": 4}, {"kk": 5}]}, ["case 2", "'kk'"]),
    ],
)
def test_invalid_study_prints_one_error_and_creates_no_file(cli, changes, expected_text):
    write_sweep("bad.toml", make_study(), make_study(**changes))
    output = cli("run", "bad.toml", expect=2)
    assert output.out == ""
    assert output.err.count("\n") == 1
    for phrase in ["bad.toml", "study 2", *expected_text]:
        assert phrase in output.err
    assert [path.name for path in Path().iterdir()] == ["bad.toml"]


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"", "at least one [[study]]"),
        (b"seed = -1", "seed = -1"),
        (b"name = 3", "name = 3"),
        (b"[[studies]]", "Did you mean 'study'"),
        (b"[[study]]\nd = .5\n", "line 2, column 5): d = .5"),
        ("seed = 1".encode("utf-16"), "Save it as UTF-8"),
        pytest.param(b"#" * 10_000_001, "limit of 10 MB", id="huge"),
        pytest.param(b"a = " + b"[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_invalid_file_is_rejected(cli, content, expected_text):
    Path("bad.toml").write_bytes(content)
    assert expected_text in cli("run", "bad.toml", expect=2).err


def test_missing_file_is_named_in_error(cli):
    assert "nowhere.toml: cannot read" in cli("run", "nowhere.toml", expect=2).err


def test_duplicate_sweep_names_are_rejected(cli):
    files = [write_sweep(file, make_study(), name="same") for file in ("a.toml", "b.toml")]
    assert "same name" in cli("run", *files, expect=2).err


def test_sample_over_memory_limit_is_rejected(cli, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")
    message = cli("run", write_sweep("big.toml", make_study(n=1e8)), expect=2).err
    assert "n = 100000000" in message
    assert "of memory" in message
    assert not Path("randsat.db").exists()


def test_oversized_grid_is_rejected_before_expansion():
    large_range = {"from": 1, "to": 2, "points": 1_999_999}
    read_requests(make_study())
    tracemalloc.start()
    with pytest.raises(ValueError, match="over the limit"):
        read_requests(make_study(d=large_range, k=[3, 4]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_file_with_bom_and_crlf_is_read():
    plain = write_sweep(Path("clean.toml"), make_study(), name="Mézard", seed=2)
    saved = Path("my sweeps/été 1.toml")
    saved.parent.mkdir()
    saved.write_bytes(
        plain.read_text("utf-8").replace("\n", "\r\n").replace("é", "e\u0301").encode("utf-8-sig")
    )
    assert read_sweep(saved).name == "Mézard"
    assert read_sweep(saved).requests.keys() == read_sweep(plain).requests.keys()
