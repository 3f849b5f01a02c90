"""Figures with rows that are out of domain, outdated or undecided."""

import numpy as np
import pytest
from figure_helpers import EXPERIMENT_FILE, compute_rows, get_legend_entries, plot_results

import randsat_ray
from randsat_ray.theory import xorsat
from support import run_in_process

BOUNDARY_LABEL = r"limit \$\frac\$"
THETAS = [0, 0.25, 0.5, 0.75, 1]


def get_vertical_lines(axes):
    return [line.get_xdata()[0] for line in axes.lines if list(line.get_ydata()) == [0, 1]]


def is_covered(patch, x, y):
    return patch.get_path().contains_point((x, y))


@pytest.mark.parametrize("method", ["theory", "instances", ["theory", "instances"]])
def test_transition_is_marked_once_per_family(method):
    axes = plot_results(compute_rows(method, k=[3, 4]), x="d", y="bounded")
    assert get_vertical_lines(axes) == pytest.approx([2.3, 3.3])
    assert BOUNDARY_LABEL in get_legend_entries(axes)


def test_transition_is_converted_to_alpha():
    assert get_vertical_lines(plot_results(compute_rows(), x="alpha", y="bounded")) == pytest.approx(
        [2.3 / 3]
    )


def test_transition_along_an_integer_axis_lies_between_integers():
    axes = plot_results(compute_rows(d=[3], k=[2, 3, 6, 7]), x="k", y="bounded")
    assert get_vertical_lines(axes) == pytest.approx([3.5])


def test_rows_of_an_unloaded_experiment_are_marked_on_the_frame():
    axes = plot_results(compute_rows().assign(experiment="not.loaded"), y="bounded")
    assert list(get_legend_entries(axes)) == ["out of domain"]
    assert axes.lines[1].get_xdata().tolist() == [3, 4]


def test_line_under_its_continuation_is_wider():
    bounded, continuation = plot_results(compute_rows()).lines[:2]
    np.testing.assert_array_equal(bounded.get_ydata(), [4, 5, np.nan, np.nan])
    assert bounded.get_linewidth() > 2 * continuation.get_linewidth()
    assert bounded.get_zorder() < continuation.get_zorder()


@pytest.mark.parametrize("experiment", ["toy.domain", "not.loaded"])
def test_heat_map_distinguishes_out_of_domain_from_missing(experiment):
    rows = compute_rows(theta=THETAS).assign(experiment=experiment)
    rows.loc[(rows["d"] == 1) & (rows["theta"] == 0), ["value", "status"]] = np.nan, "failed"
    axes = plot_results(rows, x="d", y="theta", figure="bounded_map")
    assert [is_covered(axes.patches[0], d, 0) for d in (1, 2, 3, 4)] == [False, False, True, True]
    label = "out of domain" + f" ({BOUNDARY_LABEL})" * (experiment == "toy.domain")
    assert {label, "no value"} <= get_legend_entries(axes).keys()


def test_heat_map_hatches_outside_its_own_domain():
    axes = plot_results(compute_rows(theta=THETAS), x="d", y="theta", figure="cost_map")
    (patch,) = axes.patches
    assert [is_covered(patch, 3.5, theta) for theta in (0.45, 0.55)] == [True, False]
    assert list(get_legend_entries(axes)) == ["wedge"]


def test_out_of_domain_histograms_are_skipped(cli):
    randsat_ray.load(EXPERIMENT_FILE)
    run_in_process("randsat.db", {"experiment": "toy.domain", "method": "theory", "d": [1, 2, 3]})
    assert list(get_legend_entries(plot_results("sweep", y="spread"))) == ["$d$ = $1$", "$d$ = $2$"]
    output = cli("plot", "sweep", "--y=spread", "--where=d=3")
    assert output.out == ""
    assert "`spread` holds only below" in output.err


def test_outdated_value_is_flagged_and_sets_no_scale():
    rows = compute_rows("instances")
    rows.loc[rows["d"] == 2, ["value", "status"]] = 1e30, "outdated"
    axes = plot_results(rows, y="continuation")
    assert axes.containers[0].lines[0].get_xdata().tolist() == [1, 3, 4]
    assert {"outdated", "off the scale"} <= get_legend_entries(axes).keys()
    assert axes.get_ylim()[1] < 10


@pytest.mark.parametrize("status", ["unconverged", "partial"])
@pytest.mark.parametrize("experiment", ["toy.domain", "not.loaded"])
def test_mean_with_undecided_samples_is_not_drawn(experiment, status):
    rows = compute_rows("instances").assign(experiment=experiment)
    rows.loc[rows["undecided"] > 0, "status"] = status
    axes = plot_results(rows, y="cost")
    assert [container.lines[0].get_xdata().tolist() for container in axes.containers] == [[1, 2], [4]]
    assert "undecided samples" in get_legend_entries(axes)


def test_phase_diagram_ends_at_the_satisfiability_threshold():
    axes = plot_results(randsat_ray.compute("xorsat.boundaries", k=4, d=[3, 3.4, 3.8, 3.95, 4]))
    d_sat = xorsat.compute_d_sat(4).value
    vertices = np.concatenate(
        [path.vertices for collection in axes.collections for path in collection.get_paths()]
    )
    assert vertices[:, 0].max() == pytest.approx(d_sat)
    (span,) = axes.patches
    assert (span.get_x(), span.get_x() + span.get_width()) == pytest.approx((d_sat, 4))
    assert "unsatisfiable" in get_legend_entries(axes)


def test_phase_diagram_wholly_outside_its_domain_has_no_phases():
    axes = plot_results(randsat_ray.compute("xorsat.boundaries", k=4, d=[3.95, 4]))
    assert list(get_legend_entries(axes)) == ["unsatisfiable"]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_heat_map_takes_the_domain_of_its_boundaries(is_transposed):
    rows = randsat_ray.compute("xorsat.decimation", method="theory", k=4, d=[3, 3.5, 4], theta=THETAS)
    order = slice(None, None, -1 if is_transposed else 1)
    x, y = ("d", "theta")[order]
    axes = plot_results(rows, x=x, y=y, figure="implied_map")
    assert [is_covered(axes.patches[-1], *(d, 0.31)[order]) for d in (3.9, 3.91)] == [False, True]
    assert "unsatisfiable" in get_legend_entries(axes)
