"""The artists, labels and files of collection kind of chart."""

import csv
import math
import struct
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from figure_helpers import get_legend_labels, plot_results

import randsat_ray
from randsat_ray.figures.boundaries import select_search_boundaries
from randsat_ray.figures.charts.heat_maps import build_mesh
from randsat_ray.figures.finite_size import fit_drift
from randsat_ray.statistics.scaling import EXPONENTS
from randsat_ray.theory import xorsat
from support import ROOT, make_coin_study, query_store, run_in_process

BOTH_METHODS = ["theory", "instances"]
FINE_GRID = {"from": 0, "to": 1, "points": 12}


def get_marker_lines(axes):
    return [container.lines[0] for container in axes.containers]


def make_search(**keys):
    keys = {"k": 3, "d": {"between": [1, 3]}, "n": 100, "level": 0.5, "stderr": 0.02} | keys
    return {"name": "step", "experiment": "toy.step", "method": "instances", "quantity": "past", **keys}


def run_searches(*searches):
    run_in_process("randsat.db", make_coin_study(samples=1), threshold=list(searches))


@pytest.fixture(scope="module")
def coin_results():
    return randsat_ray.compute(
        "toy.coin", method=BOTH_METHODS, d=[1, 2, 3, 4, 5], theta=[0.2, 0.7], samples=20
    )


def test_curves_show_theory_samples_and_intervals(coin_results):
    original_rc_params = dict(matplotlib.rcParams)
    axes = plot_results(coin_results, y="height", where="theta=0.7")
    rows = coin_results.query("quantity == 'height' and theta == 0.7 and method == 'instances'")
    assert axes.lines[0].get_xydata().tolist() == [[d, d] for d in range(1, 6)]
    assert get_marker_lines(axes)[0].get_ydata().tolist() == rows["value"].tolist()
    bars = np.array(axes.containers[0].lines[2][0].get_segments())[:, :, 1]
    assert bars == pytest.approx(rows[["ci_low", "ci_high"]].to_numpy())
    assert (axes.get_xlabel(), get_legend_labels(axes)) == ("$d$", ["theory", "formulas"])
    assert dict(matplotlib.rcParams) == original_rc_params


@pytest.mark.parametrize("where", ["d>=2, d<5 and d!=3", ["d > 1 AND method = 'instances'", "d<=4,d!=3"]])
def test_where_conditions_are_conjoined(coin_results, where):
    assert get_marker_lines(plot_results(coin_results, x="d", y="height", where=where))[
        0
    ].get_xdata().tolist() == [2, 4]


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--x=thta", "Did you mean 'theta'"),
        ("--y=heigth", "Did you mean 'height'"),
        ("--where=thta=1", "Did you mean 'theta'"),
        ("--where=method=instance", "Did you mean 'instances'"),
        ("--where=d=two", "is a number"),
        ("--where=method<x", "is text"),
        ("--where=d=9", "no row"),
        ("--where=d=1; DROP TABLE points", "cannot parse"),
        ("--out=randsat.db", "cannot write"),
    ],
)
def test_invalid_plot_option_reports_its_cause(cli, option, expected_message):
    run_in_process("randsat.db", make_coin_study(d=[1, 2], samples=2))
    assert expected_message in cli("plot", "sweep", option, expect=2).err


def test_unconverged_outlier_is_marked_and_excluded_from_the_scale(coin_results):
    rows = coin_results.query("quantity == 'height' and theta == 0.7 and method == 'instances'").copy()
    rows.loc[rows["d"] == 2, ["value", "status"]] = 1e30, "unconverged"
    rows.loc[rows["d"] == 3, "status"] = "partial"
    axes = plot_results(rows)
    assert axes.get_ylim()[1] < 10
    assert {"partial", "unconverged", "off the scale"} <= set(get_legend_labels(axes))
    assert [line.get_xdata().tolist() for line in get_marker_lines(axes)] == [[1, 4, 5], [3], [2]]
    assert get_marker_lines(axes)[1].get_markerfacecolor() == "white"


@pytest.mark.parametrize(("theta", "samples"), [(0, 5), (1, 5), (1, 1)])
def test_probability_of_zero_or_one_has_an_interval(theta, samples):
    axes = plot_results(randsat_ray.compute("toy.coin", method="instances", theta=theta, samples=samples))
    ((low, high),) = np.array(axes.containers[0].lines[2][0].get_segments())[:, :, 1]
    assert get_marker_lines(axes)[0].get_ydata().tolist() == [theta]
    assert 0 <= low < high <= 1


def test_plot_rejects_an_empty_frame(coin_results):
    with pytest.raises(randsat_ray.InputError, match="no values"):
        plot_results(coin_results[:0])


def test_two_fine_axes_produce_a_heat_map_with_declared_boundaries():
    rows = randsat_ray.compute(
        "xorsat.decimation", method="theory", k=3, d=[2.1, 2.2, 2.4, 2.5, 2.6], theta=FINE_GRID
    )
    rows.loc[rows.query("quantity == 'implied' and d == 2.1 and theta == 1").index, ["value", "status"]] = (
        1e9,
        "unconverged",
    )
    axes = plot_results(rows)
    expected = rows.query("quantity == 'implied'").pivot(index="theta", columns="d", values="value")
    assert axes.collections[0].get_array().tolist() == expected.to_numpy().tolist()
    assert axes.collections[0].get_clim() == (0, 1)
    assert [line.get_ydata()[-1] for line in axes.lines[:3]] == [
        boundary.value for boundary in xorsat.compute_boundaries(3, 2.6)
    ]
    assert "unconverged" in get_legend_labels(axes)
    transposed = plot_results(rows, x="theta", y="alpha")
    assert transposed.lines[2].get_xydata()[-1] == pytest.approx(
        [xorsat.compute_boundaries(3, 2.6)[2].value, 2.6 / 3]
    )


def test_build_mesh_gives_each_strip_its_own_cells():
    x_edges, y_edges, mesh = build_mesh(
        *np.array([[1, 1, 2, 2, 2], [0, 2, 2, 3, 4], [10, 11, 12, 13, 14]], float)
    )
    assert x_edges.tolist() == [0.5, 1.5, 2.5]
    mesh_rows = {y: mesh[np.searchsorted(y_edges, y) - 1] for y in (0, 2, 4)}
    np.testing.assert_array_equal(list(mesh_rows.values()), [[10, np.nan], [11, 12], [np.nan, 14]])


def test_phase_diagram_shades_regions_between_lines(cli):
    run_in_process("randsat.db", ROOT / "sweeps/xorsat_phases.toml")
    with pytest.warns(UserWarning, match="first of 3"):
        axes = plot_results("xorsat_phases")
    for theta, name in ((0.01, "BP correct, non-"), (0.06, "BP correct, rec"), (0.11, "BP wrong")):
        (region,) = [
            collection
            for collection in axes.collections
            if any(path.contains_point((2.4, theta)) for path in collection.get_paths())
        ]
        (handle,) = [
            handle
            for handle, text in zip(axes.get_legend().legend_handles, get_legend_labels(axes), strict=True)
            if name in text
        ]
        assert (region.get_hatch(), tuple(region.get_facecolor()[0])) == (
            handle.get_hatch(),
            handle.get_facecolor(),
        )
    image_path, csv_path = cli("plot", "xorsat_phases", "--where=k=4", "--x=alpha").out.split()
    assert struct.unpack(">I", Path(image_path).read_bytes()[16:20]) == (1020,)  # 3.4 inches
    assert set(pd.read_csv(csv_path)["k"]) == {4}
    pdf = Path(cli("plot", "xorsat_phases", "--where=k=4", "--format=pdf").out.split()[0]).read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_curves_apply_the_declared_unit_factor():
    rows = randsat_ray.compute("xorsat.decimation", method="theory", k=3, d=0, theta=[0, 0.5])
    assert plot_results(rows, figure="entropy").lines[0].get_ydata() == pytest.approx(
        [math.log(2), math.log(2) / 2]
    )


def test_histogram_is_normalized_as_a_density():
    run_in_process("randsat.db", {"experiment": "sat.entropy", "method": "theory", "k": 3, "d": 1})
    (line,) = plot_results("sweep", y="marginals").lines
    assert line.get_ydata().mean() == pytest.approx(1, abs=1e-3)


def test_search_produces_crossing_sizes_and_collapse_charts():
    run_searches(make_search(n=[50, 200, 800], stderr=0.01))
    *sizes, limit = query_store("randsat.db", "SELECT * FROM thresholds ORDER BY n NULLS LAST")
    crossing = plot_results("sweep", figure="step_crossing")
    assert len(get_marker_lines(crossing)) == 3
    assert list(crossing.lines[-1].get_xdata()) == [limit["value"]] * 2
    drift = plot_results("sweep", figure="step_sizes")
    assert get_marker_lines(drift)[0].get_xydata().tolist() == [[row["n"], row["value"]] for row in sizes]
    assert drift.lines[1].get_ydata()[0] == pytest.approx(2.4, abs=0.05)
    x, y = np.concatenate(
        [line.get_xydata() for line in get_marker_lines(plot_results("sweep", figure="step_collapse"))]
    ).T
    assert np.corrcoef(np.tanh(x / np.abs(x).mean()), y)[0, 1] > 0.9


def test_searches_over_several_d_produce_a_boundary_chart():
    search = {
        "experiment": "toy.coin",
        "method": "instances",
        "quantity": "heads",
        "level": 0.5,
        "stderr": 0.05,
    }
    run_searches({"name": "fair", **search, "d": [1, 2, 3], "theta": {"between": [0, 1]}})
    thresholds = query_store("randsat.db", "SELECT d, value FROM thresholds ORDER BY d")
    (line,) = get_marker_lines(plot_results("sweep", figure="fair_boundary"))
    assert line.get_xydata().tolist() == [list(row.values()) for row in thresholds]


def test_unbracketed_search_is_labeled_in_legend_and_report(cli):
    run_searches(make_search(d={"between": [0.5, 1]}))
    assert "no location: not bracketed" in get_legend_labels(plot_results("sweep", figure="step_crossing"))
    assert "not_bracketed" in Path(cli("report", "sweep").out.strip()).read_text("utf-8")


def test_option_values_are_escaped_in_ticks_and_csv(cli):
    flags = [r"$\frac$", "=1+1", "../x", "<script>"]
    run_in_process("randsat.db", {"experiment": "toy.faulty", "fault": "none", "flag": flags}, name="=1+1")
    ticks = [label.get_text() for label in plot_results("=1+1").get_xticklabels()]
    assert sorted(tick.replace(r"\$", "$") for tick in ticks) == sorted(flags)
    _, csv_path = cli("plot", "=1+1", "--y=x").out.splitlines()
    rows = list(csv.DictReader(Path(csv_path).read_text().splitlines()))
    assert {row["flag"] for row in rows} == {r"$\frac$", "'=1+1", "../x", "<script>"}
    assert {row["sweep"] for row in rows} == {"'=1+1"}


@pytest.mark.parametrize(("density", "label"), [("d", "$d$"), ("alpha", r"$\alpha$")])
def test_density_axis_matches_the_sweep_file(density, label):
    run_in_process(
        "randsat.db", {"experiment": "xorsat.bpgd", "method": "theory", "k": 3, density: [0.1, 0.2, 0.3]}
    )
    (line,) = (axes := plot_results("sweep")).lines
    assert (axes.get_xlabel(), line.get_xdata().tolist()) == (label, pytest.approx([0.1, 0.2, 0.3]))


def test_joint_histogram_has_its_first_value_on_the_x_axis():
    run_in_process("randsat.db", {"experiment": "toy.gamma", "method": "instances", "d": 1, "samples": 3})
    (nonzero_bin,) = query_store(
        "randsat.db", "SELECT low, second_low FROM histograms WHERE quantity = 'pair' AND share > 0"
    )
    assert nonzero_bin == {"low": 0, "second_low": 1}
    assert plot_results("sweep", y="pair").collections[0].get_array().tolist() == [[0, 0], [1, 0]]


def test_heat_map_shows_searches_in_its_plane():
    search = make_coin_study(
        name="fair", quantity="heads", level=0.5, stderr=0.05, d=[0, 1], theta={"between": [0, 1]}
    )
    run_in_process(
        "randsat.db", make_coin_study(method="theory", d=FINE_GRID, theta=FINE_GRID), threshold=[search]
    )
    thresholds = query_store("randsat.db", "SELECT d, value FROM thresholds ORDER BY d")
    axes = plot_results("sweep", figure="heads_map")
    assert axes.lines[0].get_xydata().tolist() == [list(row.values()) for row in thresholds]
    assert get_legend_labels(axes) == ["fair"]


def test_ladder_uses_alpha_and_has_a_bar_per_algorithm():
    common_keys = {"experiment": "sat.solve", "quantity": "success", "d": {"between": [3, 13]}, "stderr": 0.3}
    searches = [make_search(**common_keys, name=name, algorithm=name) for name in ("guc", "pure_literal")]
    run_in_process("randsat.db", {"experiment": "sat.thresholds", "k": 3}, threshold=searches)
    thresholds = query_store(
        "randsat.db", "SELECT algorithm, value FROM thresholds WHERE value > 0 ORDER BY value"
    )
    axes = plot_results("sweep", figure="ladder")
    assert axes.lines[len(thresholds) - 2].get_xdata() == pytest.approx(
        [row["value"] / 3 for row in thresholds]
    )
    assert [(bar.get_center()[1], bar.get_width()) for bar in axes.patches] == [
        pytest.approx((index, row["value"] / 3)) for index, row in enumerate(thresholds) if row["algorithm"]
    ]


def test_algorithms_with_different_options_are_in_one_figure():
    names = ["annealing", "fms", "sid", "walksat"]
    cases = [{"algorithm": name, "budget": 1 + index} for index, name in enumerate(names)]
    rows = randsat_ray.compute("sat.solve", cases=cases, k=3, d=[1, 2, 3], n=30, samples=2)
    axes = plot_results(rows, y="success")
    assert len(get_marker_lines(axes)) == 4
    assert (get_legend_labels(axes)[:4], axes.get_title()) == (names, "$k$ = $3$")


@pytest.mark.parametrize("exponent", [EXPONENTS[5], np.nan])
def test_fit_drift_is_independent_of_the_stored_limit(exponent):
    n = np.array([100.0, 400, 1600, 6400])
    sizes = pd.DataFrame({"n": n, "value": 2 + 3 * n ** -EXPONENTS[5], "stderr": 0.01})
    n_grid, curve = fit_drift(sizes, pd.Series({"n": np.nan, "value": 2.05, "exponent": exponent}))
    assert curve == pytest.approx(2 + 3 * n_grid ** -EXPONENTS[5])


def test_probes_produce_no_histogram_charts(cli):
    search = {"experiment": "sat.entropy", "method": "theory", "quantity": "entropy", "level": 0.6, "k": 3}
    run_in_process(
        "randsat.db", threshold=[{"name": "level", "d": {"between": [1, 3]}, "stderr": 0.1, **search}]
    )
    assert [Path(name).stem for name in cli("plot", "sweep").out.split()[::2]] == [
        "sweep-sat.entropy-level_crossing"
    ]


def test_boundary_searched_along_x_is_sorted_by_y():
    searches = pd.DataFrame(
        {"axis": "alpha", "d": [2, 1, 3], "theta": [0.1, 0.2, 0.3], "search_id": [*"abc"]}
    )
    boundary = select_search_boundaries(searches.assign(value=1, n=np.nan), {}, "d", "theta")
    assert boundary["theta"].tolist() == [0.1, 0.2, 0.3]


def test_title_shows_a_swept_option_at_its_default():
    search = make_coin_study(name="fair", quantity="heads", level=0.5, stderr=0.1, theta={"between": [0, 1]})
    run_searches(search | {"megabytes": [0, 1]})
    with pytest.warns(UserWarning, match="first of 2"):
        assert "megabytes = $0$" in plot_results("sweep", figure="fair_crossing").get_title()
