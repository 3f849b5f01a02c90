import pytest

from support import make_coin_study, read_rows, run_in_process, write_sweep

BPGD = {"experiment": "xorsat.bpgd", "k": 3, "d": [1, 1.8]}
STUDIES = [
    BPGD | {"method": ["theory", "instances"], "n": [300, 2000], "samples": 3000},
    BPGD | {"method": "instances", "n": 500, "until": {"quantity": "success", "stderr": 0.004}},
    {"experiment": "sat.entropy", "method": ["theory", "population"], "k": 3, "d": 6, "samples": 4},
    {"experiment": "toy.ramp", "theta": [0.2, 0.7], "samples": 5000},
]


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    path = tmp_path_factory.mktemp("my sweeps") / "mixed.toml"
    throttled = make_coin_study(
        d=[1, 2, 3], seconds=0.001, samples=400, throttle_file=str(path.with_suffix(".throttle"))
    )
    return write_sweep(path, *STUDIES, throttled, seed=5)


@pytest.fixture(scope="session")
def expected_rows(sweep):
    """The rows of the sweep, from one worker into SQLite."""
    run_in_process(sweep.with_suffix(".db"), sweep)
    return read_rows(sweep.with_suffix(".db"))


@pytest.fixture
def throttle_file(sweep, expected_rows):
    """While this file exists the sweep is slow, so it cannot end before a test has injected its fault."""
    path = sweep.with_suffix(".throttle")
    path.touch()
    yield path
    path.unlink(missing_ok=True)
