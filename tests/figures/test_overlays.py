"""Several calls of `plot` on the same axes."""

import pytest
from figure_helpers import compute_rows, get_legend_entries, plot_results
from matplotlib.colors import to_rgb

import randsat_ray


def plot_overlaid(*frames, **options):
    axes = None
    for rows in frames:
        axes = plot_results(rows, axes, **options)
    return axes


def count_colors(handles):
    return len({to_rgb(handle.get_color()) for handle in handles})


@pytest.mark.parametrize("call_count", [2, 3, 8])
def test_each_call_keeps_its_label_and_color(call_count):
    k_values = range(3, 3 + call_count)
    axes = plot_overlaid(*(compute_rows(k=k) for k in k_values), y="continuation")
    legend = get_legend_entries(axes)
    assert list(legend) == [f"$k$ = ${k}$" for k in k_values]
    assert [line.get_color() for line in axes.lines] == [handle.get_color() for handle in legend.values()]
    assert count_colors(axes.lines) == call_count
    assert axes.get_title() == r"$\theta$ = $0$"


def test_differing_sizes_are_labeled_once():
    axes = plot_overlaid(*(compute_rows("instances", n=n) for n in (10, 20)), y="continuation")
    assert list(get_legend_entries(axes)) == ["formulas, $n$ = $10$", "formulas, $n$ = $20$"]
    assert count_colors(get_legend_entries(axes).values()) == 2
    assert axes.get_title() == r"$k$ = $3$, $\theta$ = $0$"


def test_theory_and_samples_of_each_call_are_labeled():
    axes = plot_overlaid(*(compute_rows(["theory", "instances"], k=k) for k in (3, 4)), y="continuation")
    series = "theory", "formulas, $n$ = $10$"
    assert list(get_legend_entries(axes)) == [f"$k$ = ${k}$, {label}" for k in (3, 4) for label in series]


def test_differing_quantities_move_to_the_legend():
    axes = plot_results(compute_rows(), plot_results(compute_rows(), y="cost"), y="continuation")
    assert (list(get_legend_entries(axes)), axes.get_ylabel()) == (["cost", "continuation"], "value")


def test_differing_experiments_move_to_the_legend():
    axes = plot_overlaid(compute_rows(), compute_rows().assign(experiment="not.loaded"), y="cost")
    assert list(get_legend_entries(axes)) == ["toy.domain", "not.loaded"]


def test_calls_with_equal_settings_get_distinct_labels():
    assert len(get_legend_entries(plot_overlaid(compute_rows(), compute_rows(d=[5, 6]), y="cost"))) == 2


def test_clearing_axes_discards_earlier_layers():
    axes = plot_results(compute_rows(k=3), y="cost")
    axes.clear()
    assert plot_results(compute_rows(k=4), axes, y="cost").get_legend() is None


def test_limits_cover_all_calls_unless_the_caller_set_them():
    first_rows = compute_rows()
    first_rows.loc[first_rows["d"] == 2, ["value", "status"]] = 1e30, "unconverged"
    axes = plot_overlaid(first_rows, compute_rows(k=30), y="continuation")
    low, high = axes.get_ylim()
    assert low < 4 < 34 < high < 40
    axes.set_ylim(0, 1)
    assert plot_results(compute_rows(k=5), axes, y="continuation").get_ylim() == (0, 1)


def test_categories_keep_their_positions():
    frames = [randsat_ray.compute("toy.faulty", fault="none", flag=list(flags)) for flags in ("bc", "ab")]
    axes = plot_overlaid(*frames, y="x")
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["b", "c", "a"]
    assert axes.containers[1].lines[0].get_xdata().tolist() == [0, 2]


def test_differing_horizontal_axes_warn():
    axes = plot_results(compute_rows(), y="cost")
    with pytest.warns(UserWarning, match="different horizontal axes"):
        plot_results(compute_rows(), axes, x="alpha", y="cost")
