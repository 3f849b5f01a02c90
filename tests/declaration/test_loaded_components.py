"""Solvers and ensembles from users' files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from loaded_sources import isolate_catalogue, read_example

from randsat_ray import compute
from randsat_ray.declaration import Keys, catalogue
from randsat_ray.declaration.catalogue import Source, load_source
from randsat_ray.errors import InputError
from randsat_ray.solvers import SOLVERS
from randsat_ray.sweep.evaluation import evaluate_range
from randsat_ray.sweep.manual import describe_experiment
from randsat_ray.sweep.points import KeySource
from randsat_ray.sweep.reader import read_sweep
from support import ROOT, query_store, run_in_process

SOLVER_PAGE, ENSEMBLE_PAGE = ROOT / "docs/extending/solver.md", ROOT / "docs/extending/ensemble.md"
GUESSING = Source("guessing.py", read_example(SOLVER_PAGE, "python"))
BIASED = Source("biased.py", read_example(ENSEMBLE_PAGE, "python"))
STUDY = {"experiment": "sat.solve", "algorithm": "guc", "k": 3, "d": 3, "n": 10}
IMPORTS = """
import numpy as np
from pydantic import Field
from randsat_ray.declaration import *
from randsat_ray.instances.formulas import Formula, draw_formula
"""
SIGNS_EXPERIMENT = """
domain = {"condition": "for d below 5", "contains": lambda point: point.d < 5}
signs = Experiment("my.signs", "", quantities={
    "negated": Mean("", between=(0, 1)),
    "restricted": Mean("", same_as="negated", domain=Domain(**domain)),
    "general": Mean("", same_as="negated", domain=Domain(**domain, any_ensemble=True)),
    "jumping": Mean("", same_as="negated", between=(0, 1), may_jump=lambda point: False),
})
class Density(Parameters):
    k: int
    d: float
class AnyFormulas(Formulas):
    ensemble: Ensemble = UNIFORM
@signs.theory(version=1)
def compute_limit(point: Density): return {"negated": 0.5}
@signs.instances(version=1, samples=20)
def count_signs(point: AnyFormulas, keys): return {"negated": point.formula(keys).negated.mean()}
"""


@pytest.fixture(autouse=True)
def _isolated_catalogue(monkeypatch):
    isolate_catalogue(monkeypatch)


def load_text(text, filename="mine.py"):
    load_source(Source(filename, IMPORTS + text))


def load_class(base, *lines, name="mine", filename="mine.py"):
    """Load a file with one class. `lines` come last in its body, so they can override the defaults."""
    method = {
        "Solver": "def solve(self, cnf, key): return SolverResult('failed')",
        "Ensemble": "def draw_formula(self, k, n, m, key): return draw_formula(k, n, m, key)",
    }[base]
    body = [f"name = '{name}'", "version = 1", method, *lines]
    load_text(f"class Mine({base}):\n" + "".join(f"    {line}\n" for line in body), filename)


def read_points(**keys):
    study = {key: value for key, value in (STUDY | keys).items() if value is not None}
    return [request.point for request in read_sweep({"study": [study]}).requests.values()]


def read_one_point(**keys):
    (point,) = read_points(**keys)
    return point


def take_first_keys(point):
    return Keys(*(keys[0] for keys in KeySource(point, 0).take_keys(1)))


def run_documented_sweep(page):
    Path("example.toml").write_text(read_example(page, "toml"))
    run_in_process("store.db", Path("example.toml"))
    rows = query_store("store.db", "SELECT * FROM results WHERE quantity = 'success'")
    return [row | json.loads(row["options"]) for row in rows]


def test_documented_solver_has_exact_success_probability(cli):
    load_source(GUESSING)
    rows = {row.get("attempts"): row for row in run_documented_sweep(SOLVER_PAGE)}
    assert abs(rows[1]["value"] - (7 / 8) ** 10) < 4 * rows[1]["stderr"]
    assert rows[1000]["value"] == rows[None]["value"] > 0.99
    assert "success" in cli("replay", rows[1]["point_id"], 0, "--db=store.db").out


def test_documented_ensemble_shifts_2sat_threshold():
    load_source(BIASED)
    rows = run_documented_sweep(ENSEMBLE_PAGE)
    assert len(rows) == 6
    for row in rows:
        p = row.get("negation_probability", 0.5)
        assert row.get("ensemble") == (None if p == 0.5 else "biased")
        assert row["value"] == pytest.approx(float(row["alpha"] < 1 / (4 * p * (1 - p))), abs=0.11)


def test_loading_components_changes_no_existing_point():
    point = read_one_point(algorithm="walksat")
    expected = point.values, point.compute_identifier(), point.to_columns(), evaluate_range(point, 0, 3)
    load_source(GUESSING)
    load_source(BIASED)
    explicit = read_one_point(algorithm="walksat", ensemble="uniform")
    for same in (point, read_one_point(algorithm="walksat"), explicit):
        assert (
            same.values,
            same.compute_identifier(),
            same.to_columns(),
            evaluate_range(same, 0, 3),
        ) == expected
    assert "ensemble" not in point.to_columns()[-1]


def test_process_with_only_required_sources_computes_same_samples():
    load_class("Solver", "aardvark: int = 1", "attempts: float = 0.5")
    load_source(BIASED)
    load_source(GUESSING)
    point = read_one_point(algorithm="guessing", attempts=3, ensemble="biased", negation_probability=0.2)
    sources = catalogue.get_required_sources([point.method])
    assert [source.filename for source in sources] == ["mine.py", "biased.py", "guessing.py"]
    assert catalogue.get_required_sources(catalogue.find_experiment("xorsat.bpgd").methods.values()) == []
    script = """
import pickle, sys
from randsat_ray.declaration import catalogue
from randsat_ray.sweep.evaluation import evaluate_range
from randsat_ray.sweep.points import Point
sources, values = pickle.load(sys.stdin.buffer)
for source in sources:
    catalogue.load_source(source)
method = catalogue.find_experiment("sat.solve").methods["instances"]
print(evaluate_range(Point(method, values, 0), 0, 20).hex())
assert "randsat_ray.solvers.walksat" not in sys.modules
"""
    payload = pickle.dumps((sources[:0:-1], point.values))
    output = subprocess.run([sys.executable, "-c", script], input=payload, stdout=subprocess.PIPE, check=True)
    assert output.stdout.decode().strip() == evaluate_range(point, 0, 20).hex()


def test_declaration_imports_neither_numba_nor_solvers():
    script = "import sys, randsat_ray.sweep.reader; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in modules if name == "numba" or name.startswith("randsat_ray.solvers.")] == []


@pytest.mark.parametrize(("base", "key"), [("Solver", "algorithm"), ("Ensemble", "ensemble")])
def test_component_version_changes_identifier_but_not_keys(base, key):
    load_class(base)
    point = read_one_point(**{key: "mine"})
    identifier, keys = point.compute_identifier(), take_first_keys(point)
    load_class(base, "version = 2")
    point = read_one_point(**{key: "mine"})
    assert point.compute_identifier() != identifier
    assert np.array_equal(take_first_keys(point), keys)


def test_built_in_solver_version_changes_only_its_identifiers(monkeypatch):
    points = read_points(algorithm=["guc", "fms"])
    identifiers = [point.compute_identifier() for point in points]
    monkeypatch.setattr(SOLVERS.find_class("fms"), "version", 2)
    assert [point.compute_identifier() in identifiers for point in points] == [True, False]


def test_shared_option_is_validated_by_each_solver():
    load_class("Solver", "noise: int = Field(3, ge=0, le=9)")
    assert [repr(point.to_dict()["noise"]) for point in read_points(algorithm=["fms", "mine"], noise=1)] == [
        "1.0",
        "1",
    ]
    assert read_one_point(algorithm="mine", noise=7).build_parameters().algorithm.noise == 7
    with pytest.raises(InputError, match=r"fms: noise = 7 is not a number from 0 to 1"):
        read_points(algorithm="fms", noise=7)
    with pytest.raises(InputError, match=r"noise = 10 is not a number from 0 to 1, or a whole number"):
        read_points(algorithm="mine", noise=10)


def test_option_defaults_are_resolved_and_listed():
    defaults = "def get_default_options(cls, k): return {'depth': 2 * k}"
    load_class("Solver", "depth: int", "width: int", "@classmethod", defaults)
    assert read_one_point(algorithm="mine", k=5, width=1).to_dict()["depth"] == 10
    with pytest.raises(InputError, match="mine: the key 'width' is missing"):
        read_points(algorithm="mine")
    with pytest.raises(InputError, match="none of these points uses 'width'"):
        read_points(width=1)
    description = " ".join(describe_experiment(catalogue.find_experiment("sat.solve")).split())
    assert "mine: 6 at k = 3, 8 at k = 4" in description
    assert 'counter = "exact": 10000000000' in describe_experiment(catalogue.find_experiment("sat.entropy"))


def test_scale_down_reduces_solver_budget():
    load_source(BIASED)
    point = read_one_point(algorithm="walksat", n=10_000, ensemble="biased")
    assert point.scale_down().to_dict() == point.to_dict() | {"budget": 1000}


@pytest.mark.parametrize(("declaration", "is_seeded"), [("pass", True), ("formula_parameters = ()", False)])
def test_ensemble_declares_options_that_seed_formulas(declaration, is_seeded):
    load_class("Ensemble", "p: float = 0", declaration)
    points = read_points(ensemble=["uniform", "mine"], p=[0.1, 0.2])
    uniform, first, second = (take_first_keys(point).formula.tolist() for point in points)
    assert uniform != first
    assert (first != second) == is_seeded
    assert take_first_keys(read_one_point(ensemble="mine", p=0.1, algorithm="fms")).formula.tolist() == first


def test_ensemble_converts_density():
    load_class("Ensemble", "p: float = 0.4", "def get_mean_clause_length(self, k): return k - 1 + self.p")
    point = read_one_point(ensemble="mine", d=None, alpha=1.5, n=101)
    assert point.to_columns()[:3] == (3, 3.6, 1.5)
    assert point.build_parameters().formula(take_first_keys(point)).m == 152


def test_other_ensemble_has_no_theory_and_no_uniform_domain():
    load_source(BIASED)
    load_text(SIGNS_EXPERIMENT)
    study = {"experiment": "my.signs", "k": 3, "d": 3}
    sampled = study | {"method": "instances", "n": 100, "ensemble": ["uniform", "biased"]}
    run_in_process("store.db", study | {"method": "theory"}, sampled)
    assert {row["options"] for row in query_store("store.db", "SELECT * FROM agreement")} == {
        '{"clauses": "fixed"}'
    }
    rows = query_store("store.db", "SELECT * FROM results WHERE options LIKE '%biased%'")
    rows = {row["quantity"]: row for row in rows}
    assert (rows["general"]["status"], rows["restricted"]["status"]) == ("done", "out_of_domain")
    assert 'not known for ensemble = "biased"' in rows["restricted"]["reason"]
    assert rows["jumping"]["ci_high"] > rows["negated"]["ci_high"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"experiment": "xorsat.bpgd", "method": "instances"}, "does not support other ensembles"),
        ({"experiment": "my.signs", "method": "theory", "n": None}, 'belongs to method = "instances"'),
        (
            {"experiment": "my.signs", "method": ["theory", "instances"]},
            "by theory does not support ensemble",
        ),
        ({"algorithm": "guc", "ensemble": "planned"}, "Your own ensemble needs --load"),
        ({"algorithm": "guesing"}, "Your own solver needs --load"),
        ({"algorithm": "fms", "ensemble": "mine"}, "option 'noise' of ensemble = \"mine\" clashes"),
        ({"algorithm": "guc", "ensemble": "mine", "n": 11}, "n must be even"),
    ],
)
def test_sweep_with_unusable_component_is_rejected(keys, message):
    load_source(BIASED)
    load_text(SIGNS_EXPERIMENT, "signs.py")
    check = [
        "def check_parameters(self, k, d, n, clauses):",
        "    if n % 2: raise ValueError('n must be even')",
    ]
    load_class("Ensemble", "noise: float = 0", *check)
    with pytest.raises(InputError, match=message):
        read_points(**{"algorithm": None, "ensemble": "biased"} | keys)


def test_ordinary_option_named_ensemble_still_works():
    load_text("""
own = Experiment("my.own", "", quantities={"m": Mean("")})
class Ensemble(Formulas):
    ensemble: str = "uniform"
@own.instances(version=1, samples=1)
def count_clauses(point: Ensemble, keys): return {"m": point.formula(keys).m}
""")
    rows = compute("my.own", k=3, d=3, n=10, ensemble=["uniform", "other"])
    assert sorted(json.loads(options)["ensemble"] for options in rows["options"]) == ["other", "uniform"]
    assert set(rows["value"]) == {10}


@pytest.mark.parametrize(
    ("base", "line", "message"),
    [
        ("Solver", "name = 'walksat'", "'walksat' is the name of a built-in solver"),
        ("Ensemble", "name = 'uniform'", "'uniform' is the name of a built-in ensemble"),
        ("Solver", "name = 'guessing'", "name of another solver, in guessing.py"),
        ("Solver", "del name", "set its name"),
        ("Solver", "del version", "set its version"),
        ("Solver", "del solve", "define the method solve"),
        ("Solver", "samples: int = 1", "option cannot be named 'samples'"),
        ("Ensemble", "d: float = 1", "option cannot be named 'd'"),
        ("Solver", "depth: int = Field(0, ge=1)", "depth = 0 is not a whole number"),
        ("Solver", "depths: list[int] = [1]", "option 'depths' must be"),
        ("Ensemble", "formula_parameters = ('p',)", "formula_parameters names no option 'p'"),
    ],
)
def test_invalid_component_is_rejected_at_load(base, line, message):
    load_source(GUESSING)
    with pytest.raises(InputError, match=f"mine.py: {base.lower()} Mine: .*{message}"):
        load_class(base, line)
    assert list(SOLVERS.loaded) == ["guessing"]


def test_file_may_subclass_built_in_solver_through_unnamed_base():
    load_text("""
from randsat_ray.solvers.walksat import WalkSat
class Base(WalkSat):
    budget: float = 7
class Short(Base):
    name = "short"
    version = 1
""")
    assert list(SOLVERS.loaded) == ["short"]
    assert read_one_point(algorithm="short").to_dict().items() >= {"budget": 7, "noise": 0.57}.items()


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("Solver", "return SolverResult('solved', 1, np.ones(cnf.n, bool))", "claimed solution violates"),
        ("Solver", "cnf.literals[:] = 0; return SolverResult('solved', 1, np.ones(cnf.n, bool))", "violates"),
        ("Solver", "return SolverResult('solved', 1, np.ones(2, bool))", r"dtype bool and shape \(10,\)"),
        ("Solver", "return SolverResult('solved')", "dtype bool and shape"),
        ("Solver", "return SolverResult('sovled')", "returned status 'sovled'"),
        ("Solver", "return None", "must return a SolverResult"),
        ("Solver", "return 1 / 0", r"ZeroDivisionError.*\(mine.py, line"),
        ("Ensemble", "return None", "must return a Formula"),
        ("Ensemble", "return draw_formula(2, n, m, key)", "with n = 10 and k = 3, not n = 10 and k = 2"),
        ("Ensemble", "return Formula(n, np.full((m, k), n), np.ones((m, k), bool))", "from 0 to n - 1"),
    ],
)
def test_invalid_output_fails_point(base, body, message):
    signature = "solve(self, cnf, key)" if base == "Solver" else "draw_formula(self, k, n, m, key)"
    load_class(base, f"def {signature}: {body}")
    keys = STUDY | {"algorithm" if base == "Solver" else "ensemble": "mine", "d": 30, "samples": 1}
    with pytest.warns(RuntimeWarning, match=message):
        assert set(compute(**keys)["status"]) == {"failed"}


def test_threshold_search_runs_along_ensemble_option():
    load_source(BIASED)
    load_text(SIGNS_EXPERIMENT)
    study = {"experiment": "my.signs", "method": "instances", "k": 3, "d": 3, "n": 100, "ensemble": "biased"}
    search = study | {"negation_probability": {"between": [0.1, 0.9]}, "quantity": "negated", "level": 0.3}
    run_in_process("store.db", study, threshold=[search])
    (row,) = query_store("store.db", "SELECT * FROM thresholds")
    assert abs(row["value"] - 0.3) < 4 * row["stderr"] < 0.03


def test_plot_shows_other_ensemble(cli):
    load_source(BIASED)
    load_text(SIGNS_EXPERIMENT)
    study = {"experiment": "my.signs", "method": "instances", "k": 3, "d": [3, 4, 6], "n": 20}
    run_in_process("randsat.db", study | {"ensemble": ["uniform", "biased"]})
    assert cli("plot", "sweep", "--x=d", "--y=restricted").out


def test_loaded_solver_does_not_mark_built_in_method_as_edited(capsys):
    run_in_process("store.db", STUDY | {"samples": 1})
    load_source(GUESSING)
    run_in_process("store.db", STUDY | {"samples": 2})
    assert "`version`" not in capsys.readouterr().err


def test_published_threshold_is_only_for_uniform_ensemble():
    load_source(BIASED)
    search = STUDY | {
        "d": {"between": [1, 9]},
        "quantity": "success",
        "level": 0.5,
        "compare": "satisfiability",
    }
    sweep = read_sweep({"threshold": [search | {"ensemble": ["uniform", "biased"]}]})
    assert [search.published is not None for search in sweep.searches] == [True, False]


def test_edited_solver_gets_a_reminder_until_its_version_is_raised(capsys):
    def has_reminder(study, *lines):
        load_class("Solver", *lines)
        run_in_process("a.db", study | {"samples": 2})
        return "The file of solver mine" in capsys.readouterr().err

    study = STUDY | {"algorithm": "mine"}
    assert [has_reminder(study), has_reminder(study)] == [False, False]
    assert [has_reminder(study, "# edited"), has_reminder(study, "# edited")] == [True, True]
    assert not has_reminder(STUDY, "# edited")
    assert not has_reminder(study, "version = 2")
