"""Properties of the reader of sweep files, on generated input."""

import contextlib
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from randsat_ray.declaration.settings import format_toml_value
from randsat_ray.errors import InputError
from randsat_ray.sweep.reader import read_sweep

DETERMINISTIC = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
STUDY = {"experiment": "xorsat.bpgd", "method": ["theory", "instances"], "k": 3, "d": 1.5, "n": 100}
SEARCH = STUDY | {"d": {"between": [1, 2]}, "quantity": "success", "level": 0.5}
TOKENS = [
    *STUDY,
    *("alpha", "theta", "samples", "until", "cases", "clauses", "quantity", "level", "find", "stderr"),
    *("max_samples", "exponent", "compare", "name", "from", "to", "step", "points", "scale", "between"),
    *("log", "onset", "success", "theory", "poisson", "inf", "sat.solve", "sat.entropy", ""),
]
VALUES = st.recursive(
    st.booleans() | st.integers(-3, 40) | st.integers() | st.floats() | st.sampled_from(TOKENS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(TOKENS), inner, max_size=3),
    max_leaves=5,
)


def read_sweep_text(text):
    Path("s.toml").write_bytes(text.encode())
    return read_sweep(Path("s.toml"))


def format_block(kind, keys):
    return f"[[{kind}]]\n" + "".join(f"{key} = {format_toml_value(value)}\n" for key, value in keys.items())


@settings(DETERMINISTIC, max_examples=100)
@given(st.lists(st.integers(1, 3000), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_content_hash_is_independent_of_formatting(thousandths, random):
    plain_text = format_block("study", STUDY | {"d": [value / 1000 for value in thousandths], "n": 2000})
    degrees = [random.choice([f"{value}e-3", f"+{value / 1000:.5f}"]) for value in thousandths * 2]
    keys = {
        "experiment": random.choice(["'xorsat.bpgd'", '"""xorsat.bpgd"""']),
        "method": "['instances', # and\n 'theory',]",
        "k": random.choice(["3", "3.0", "[3]", "{ from = 3, to = 3, step = 1 }"]),
        "d": f"[{', '.join(random.sample(degrees, len(degrees)))}]",
        "n": random.choice(["2e3", "2_000", "2000.0"]),
        **random.choice([{}, {"clauses": "'fixed'"}, {"samples": "1e3"}]),
    }
    lines = [f"{random.choice(['', '  ', chr(9)])}{key}={value} # é" for key, value in keys.items()]
    lines = ["# Mézard", random.choice(["[[study]]", "[study]"]), *random.sample(lines, len(lines))]
    varied_text = random.choice(["", "\ufeff"]) + "\n".join(lines).replace(
        "\n", random.choice(["\n", "\r\n", "\r"])
    )
    assert read_sweep_text(varied_text).content_hash == read_sweep_text(plain_text).content_hash


@settings(DETERMINISTIC, max_examples=600)
@given(st.sampled_from([("study", STUDY), ("threshold", SEARCH)]), st.sampled_from(TOKENS), VALUES)
def test_any_value_is_accepted_or_rejected_with_its_source_location(base, key, value):
    kind, keys = base
    try:
        sweep = read_sweep({kind: [keys | {key: value}]})
    except InputError as error:
        assert f"{kind} 1" in str(error)  # noqa: PT017 (either outcome may be right)
    else:
        assert sweep.content_hash


@settings(DETERMINISTIC, max_examples=300)
@given(st.integers(0, 250), st.integers(0, 6), st.text("[]{}=,.\"'#-e019 \n\0“", max_size=3))
def test_corrupted_file_raises_only_input_error(start, length, inserted):
    text = format_block("study", STUDY) + format_block("threshold", SEARCH)
    with contextlib.suppress(InputError):
        assert read_sweep_text(text[:start] + inserted + text[start + length :]).methods
