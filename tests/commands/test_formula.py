"""`randsat formula`: its results against enumeration, and the DIMACS parser on valid and invalid files."""

import bz2
import gzip
import io
import json
import lzma
import math
import sys
import tracemalloc
from compression import zstd
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from randsat_ray.cli.formula_report import build_report, format_report_json
from randsat_ray.errors import InputError
from randsat_ray.formats import dimacs
from randsat_ray.instances import backbone
from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.formulas import draw_formula

DETERMINISTIC = settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
EXAMPLE_TEXT = "p cnf 4 3\n1 -2 0\n2 3 -4 0\nx1 4 0\n"


def write_file(text, name="f.cnf"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def format_dimacs(n, ors, xors):
    lines = [*map(list, ors), *(["x", *row] for row in xors)]
    return f"p cnf {n} {len(lines)}\n" + "".join(f"{' '.join(map(str, line))} 0\n" for line in lines)


def analyze_clauses(n, ors, xors):
    return build_report(write_file(format_dimacs(n, ors, xors)), None)


@st.composite
def draw_mixed_formula(draw, max_xor_length=6):
    n = draw(st.integers(1, 9))
    literal = st.integers(-n, n).filter(bool)
    ors = draw(st.lists(st.lists(literal, min_size=1, max_size=draw(st.integers(2, 4))), max_size=14))
    return n, ors, draw(st.lists(st.lists(literal, min_size=1, max_size=max_xor_length), max_size=5))


def enumerate_solutions(n, ors, xors):
    assignments = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
    for clauses, is_satisfied in ((ors, lambda count: count > 0), (xors, lambda count: count % 2 == 1)):
        for clause in map(np.array, clauses):
            assignments = assignments[
                is_satisfied((assignments[:, abs(clause) - 1] == (clause > 0)).sum(axis=1))
            ]
    return assignments


def compute_core_size(ors, xors):
    ors = [set(clause) for clause in ors if not any(-literal in clause for literal in clause)]
    xors = [{v for v in map(abs, row) if (row.count(v) + row.count(-v)) % 2} for row in xors]
    for _ in range(len(ors) + len(xors)):
        literals, xor_variables = set().union(*ors), [v for row in xors for v in row]
        ors = [
            clause
            for clause in ors
            if all(-literal in literals or abs(literal) in xor_variables for literal in clause)
        ]
        xors = [row for row in xors if all(xor_variables.count(v) > 1 or {v, -v} & literals for v in row)]
    return len({abs(literal) for clause in ors + xors for literal in clause}), len(ors + xors)


@settings(DETERMINISTIC, max_examples=400)
@given(draw_mixed_formula())
def test_report_matches_enumeration(formula):
    report, assignments = analyze_clauses(*formula), enumerate_solutions(*formula)
    assert (report["solutions"], report["satisfiable"]) == (len(assignments), len(assignments) > 0)
    frozen = [(v + 1) * (2 * int(row[0]) - 1) for v, row in enumerate(assignments.T) if len(set(row)) == 1]
    assert report["frozen_literals"] == (frozen if len(assignments) else None)
    assert (report["core_variables"], report["core_clauses"]) == compute_core_size(*formula[1:])
    assert report["bethe_log_solutions"] is None or math.isfinite(report["bethe_log_solutions"])


@settings(DETERMINISTIC, max_examples=100)
@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 99), st.lists(st.booleans(), min_size=1, max_size=4)))
)
def test_bethe_estimate_is_exact_on_trees(branches):
    n, clauses = 1, ([], [])
    for is_xor, root, signs in branches[:12]:
        variables = [root % n + 1, *range(n + 1, n + len(signs))]
        clauses[is_xor].append([v if sign else -v for v, sign in zip(variables, signs, strict=True)])
        n += len(signs) - 1
    report = analyze_clauses(n, *clauses)
    assert report["bethe_converged"]
    assert report["bethe_log_solutions"] == pytest.approx(report["log_solutions"], abs=1e-6)


@pytest.mark.parametrize("name", ["message_floor", "contradictory_messages"])
def test_clamped_messages_give_no_bethe_estimate(name):
    report = build_report(Path(__file__).with_name("cases") / f"{name}.cnf", None)
    assert (report["bethe_log_solutions"], report["bethe_converged"]) == (None, False)


def test_backbone_by_counting_matches_the_solver():
    for seed in range(20):
        cnf = from_formula(draw_formula(3, 20, 84, np.array([seed, 1], np.uint64)))
        np.testing.assert_equal(
            backbone._find_by_counting(cnf, 10**10), backbone._find_by_solving(cnf, 10**10)
        )


def test_solution_count_is_exact_or_null(cli):
    text = format_report_json(analyze_clauses(100_000, [[1, 2]], []))
    max_digits = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    assert json.loads(text)["solutions"] == 3 << 99_998
    sys.set_int_max_str_digits(max_digits)
    assert "(30,103 digits)" in cli("formula", "f.cnf").out
    formula = draw_formula(3, 500, 1000, np.array([1, 1], np.uint64))
    write_file(format_dimacs(500, np.where(formula.negated, -1, 1) * (formula.variables + 1), []))
    output = cli("formula", "f.cnf", "--format=json")
    assert [json.loads(output.out)[name] for name in ("satisfiable", "solutions")] == [True, None]
    assert "--budget" in output.err


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("p cnf 0 0\n", 1),
        ("p cnf 0 1\n0\n", 0),
        ("p cnf 5 0", 32),
        ("p cnf 2 1\n1 1 2 0\n", 3),
        ("p cnf 2 1\n1 -1 0\n", 4),
        ("p cnf 2 1\nx 1 1 0\n", 0),
        ("p cnf 2 1\nx 1 -1 0\n", 4),
        ("p cnf 3 1\nc indeed 1 0\nc t mc\n1 2 0\n%\n0\n\n", 6),
        ("p cnf 3 2\n1 2 0\n-2 3\n", 4),
        ("p cnf 3 2 1\n1 2 0\n-2 3 0\n", 4),
    ],
)
def test_solution_count_of_edge_cases(cli, text, expected_count):
    assert json.loads(cli("formula", write_file(text), "--format", "json").out)["solutions"] == expected_count


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("f.cnf", b"\xef\xbb\xbf" + EXAMPLE_TEXT.replace("\n", "\r\n").encode()),
        ("f.cnf", EXAMPLE_TEXT.replace("\n", "\r").encode()),
        ("é f.cnf", "c Mézard\n".encode("cp1252") + EXAMPLE_TEXT.encode()),
        ("f.cnf", EXAMPLE_TEXT.replace("p cnf 4 3", "P CNF 4 2").encode()),
        ("f.cnf.gz", gzip.compress(EXAMPLE_TEXT.encode())),
        ("f.cnf.bz2", bz2.compress(EXAMPLE_TEXT.encode())),
        ("F.CNF.XZ", lzma.compress(EXAMPLE_TEXT.encode())),
        ("f.cnf.lzma", lzma.compress(EXAMPLE_TEXT.encode(), lzma.FORMAT_ALONE)),
        ("f.cnf.zst", zstd.compress(EXAMPLE_TEXT.encode())),
    ],
    ids=range(9),
)
def test_parser_accepts_encodings_line_endings_and_compression(name, data):
    np.testing.assert_equal(
        dimacs.read_dimacs(write_file(data, name)), dimacs.read_dimacs(write_file(EXAMPLE_TEXT, "g.cnf"))
    )


@settings(DETERMINISTIC, max_examples=150)
@given(draw_mixed_formula(), st.randoms(use_true_random=False))
def test_parser_ignores_whitespace_and_comments(formula, random):
    canonical_text = format_dimacs(*formula)
    header, _, body = canonical_text.partition("\n")
    separators = [" ", "\t", "  ", "\n", " \r\n\n", "\nc 1 2 0\n"]
    tokens = [
        f"\nx{random.choice(['', ' '])}" if token == "x" else token + random.choice(separators)
        for token in body.split()
    ]
    reformatted_text = (
        "c\n " + header.replace(" ", " \t") + " \n" + "".join(tokens) + random.choice(["", "\n%\n0"])
    )
    np.testing.assert_equal(
        dimacs.read_dimacs(write_file(reformatted_text)), dimacs.read_dimacs(write_file(canonical_text))
    )


@settings(DETERMINISTIC, max_examples=300)
@given(st.integers(0, len(EXAMPLE_TEXT)), st.integers(0, 4), st.text("0123456789-+xpc% .e_\n\0٣", max_size=4))
def test_corrupted_file_is_parsed_or_rejected_with_a_line_number(start, length, inserted):
    try:
        formula = dimacs.read_dimacs(
            write_file(EXAMPLE_TEXT[:start] + inserted + EXAMPLE_TEXT[start + length :])
        )
    except InputError as error:
        assert ": line " in str(error)  # noqa: PT017 (both outcomes are valid)
    else:
        assert all(
            0 < abs(literal) <= formula.n for literal in [*formula.ors.literals, *formula.xors.literals]
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c nothing\n", "does not contain the header"),
        ("c\n1 2 0\n", "line 2: expected the header"),
        ("p wcnf 2 1\n", "line 1: expected the header"),
        ("p cnf 2 2\n1 2 0\n", "line 1: the header declares 2 clauses, but the file has 1"),
        ("p cnf 2 1\n1 0\n2 0\n", "line 1: the header declares 1 clauses, but the file has 2"),
        ("p cnf 2 2\n1 0\n\n-3 0\n", "line 4: there is no variable 3, since the header on line 1 declares 2"),
        ("p cnf 2 1\n1 2.0 0\n", "line 2: '2.0' is not a literal"),
        ("p cnf 2 1\nc p show 1 0\n1 0\n", "line 2: 'c p show' asks for a projected"),
        ("p cnf 2 1\nc ind 1 0\n1 0\n", "line 2: 'c ind' asks for a projected"),
        ("c t wmc\np cnf 2 1\n1 0\n", "line 1: 'c t wmc' asks for a projected or weighted"),
        ("p cnf 2 1\n1 0\nc p weight -1 0.3 0\n", "line 3: 'c p weight' asks"),
        ("p cnf 2 2\n1 2\n", "line 2: the last clause does not end in 0"),
        ("p cnf 2 2\n1\nx2 0\n", "line 3: an XOR clause begins"),
        ("p cnf 2 1\n1 0\np cnf 2 1\n", "line 3: this is a second header"),
        ("p cnf 2 1\n1 0\n%\n2 0\n", "line 4: '2 0' follows the '%'"),
        ("p cnf 1000000000000 1\n", "line 1: 1000000000000 variables are over the limit"),
        (
            EXAMPLE_TEXT.encode("utf-16"),
            "line 1: expected the header 'p cnf VARIABLES CLAUSES', not data that is not",
        ),
    ],
)
def test_syntax_error_names_the_line_and_the_cause(cli, text, cause):
    assert cause in cli("formula", write_file(text), expect=2).err


def test_missing_truncated_or_oversized_file_is_rejected(cli, monkeypatch):
    assert "No such file" in cli("formula", "none.cnf", expect=2).err
    assert (
        "cannot read"
        in cli("formula", write_file(gzip.compress(EXAMPLE_TEXT.encode())[:-9], "f.gz"), expect=2).err
    )
    monkeypatch.setattr(dimacs, "MAX_CHARACTERS", 20)
    assert "over the limit" in cli("formula", write_file(EXAMPLE_TEXT), expect=2).err


def test_formula_is_read_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EXAMPLE_TEXT.encode())))
    assert cli("formula", "-").out == cli("formula", write_file(EXAMPLE_TEXT)).out


@pytest.mark.parametrize("suffix", dimacs.OPENERS)
def test_compressed_file_round_trips(suffix):
    dimacs.write_dimacs(Path(f"f{suffix}"), 3, np.array([[1, -3], [2, 3]]), False, "comment")
    assert dimacs.read_dimacs(Path(f"f{suffix}")).ors.literals.tolist() == [1, -3, 2, 3]


@pytest.mark.parametrize("segment_length", range(12, 20))
def test_long_lines_are_split_between_tokens(monkeypatch, segment_length):
    text = "c " + "1 0 " * 20 + "\np cnf 999 4\n" + " " * 30 + "123 -456 789 0 " * 3 + "\nx12 345 -678 910 0"
    expected = dimacs.read_dimacs(write_file(text))
    monkeypatch.setattr(dimacs, "_SEGMENT_CHARACTERS", segment_length)
    np.testing.assert_equal(dimacs.read_dimacs(Path("f.cnf")), expected)


@pytest.mark.parametrize(
    ("token", "cause"),
    [("9 ", "no variable 9"), ("z ", "'z' is not a literal"), ("9", "is not a literal"), ("0 ", "at least")],
)
def test_highly_compressed_invalid_file_is_rejected_in_bounded_memory(token, cause):
    path = write_file(gzip.compress(b"p cnf 3 1\n" + token.encode() * 20_000_000, 1), "f.cnf.gz")
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        dimacs.read_dimacs(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1e7
