"""Helpers that compute and plot rows, and inspect the resulting axes."""

from pathlib import Path

from matplotlib.figure import Figure

import randsat_ray

EXPERIMENT_FILE = Path(__file__).with_name("domain_experiment.py")


def compute_rows(method="theory", d=(1, 2, 3, 4), **parameters):
    randsat_ray.load(EXPERIMENT_FILE)
    return randsat_ray.compute("toy.domain", method=method, d=list(d), **parameters)


def plot_results(results, axes=None, **options):
    """Plot a data frame, or the stored sweep with the name `results`."""
    axes = axes or Figure().add_subplot()
    assert randsat_ray.plot(results, axes, **options) is axes
    axes.figure.draw_without_rendering()
    return axes


def get_legend_entries(axes):
    legend = axes.get_legend()
    return dict(zip(get_legend_labels(axes), legend.legend_handles, strict=True))


def get_legend_labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]
