"""The commands `experiments` and `new`."""

from typing import Annotated

import typer

from randsat_ray.cli.options import LoadOption, TableFormat, load_user_files, print_table


def show_experiments(
    name: Annotated[str | None, typer.Argument(help="The experiment to describe.")] = None,
    load: LoadOption = None,
) -> None:
    """List the experiments, or describe one."""
    from randsat_ray.declaration import catalogue
    from randsat_ray.formats.tables import Table
    from randsat_ray.sweep.manual import describe_experiment

    load_user_files(load)
    if name is not None:
        print(describe_experiment(catalogue.find_experiment(name)), end="")
        return
    rows = [
        (experiment.name, ", ".join(experiment.methods), experiment.summary.split(". ")[0].rstrip("."))
        for experiment in map(catalogue.find_experiment, catalogue.list_experiment_names())
    ]
    print_table(Table(["experiment", "methods", "question"], rows), TableFormat.TABLE)


def print_starter_sweep(
    name: Annotated[str, typer.Argument(help="The name of an experiment.")], load: LoadOption = None
) -> None:
    """Print a runnable sweep file for an experiment."""
    from randsat_ray.declaration import catalogue
    from randsat_ray.sweep.manual import format_starter_sweep

    load_user_files(load)
    print(format_starter_sweep(catalogue.find_experiment(name)), end="")
