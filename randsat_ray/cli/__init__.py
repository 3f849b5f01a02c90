"""The command `randsat`. Commands import their dependencies inside their functions, so start-up is fast."""

import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from randsat_ray.cli import (
    experiment_commands,
    figure_commands,
    formula_commands,
    query_commands,
    run_commands,
    signals,
)
from randsat_ray.errors import RandsatError

TYPER_INTERRUPT_STATUS = 130  # Typer's exit status after a KeyboardInterrupt

app = typer.Typer(
    help="Parameter sweeps for random 2-SAT, k-SAT and k-XORSAT. Start with: randsat new xorsat.bpgd",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

# Typer uses each function's docstring as the help of its command.
COMMANDS: dict[str, Callable[..., None]] = {
    "run": run_commands.run_sweep_files,
    "plan": run_commands.plan_sweep,
    "submit": run_commands.submit_sweep_files,
    "merge": run_commands.merge_into_store,
    "status": query_commands.show_status,
    "sql": query_commands.run_query,
    "thresholds": query_commands.list_thresholds,
    "samples": query_commands.list_samples,
    "replay": formula_commands.print_replayed_sample,
    "formula": formula_commands.print_formula_report,
    "plot": figure_commands.plot_sweep,
    "report": figure_commands.write_html_report,
    "experiments": experiment_commands.show_experiments,
    "new": experiment_commands.print_starter_sweep,
}
for name, function in COMMANDS.items():
    app.command(name)(function)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib import metadata

        print(f"randsat {metadata.version('randsat-ray')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    from randsat_ray.cli.console import configure_logging

    configure_logging()


def main() -> None:
    gc.set_threshold(100_000)  # by default the collector rescans a large sweep's points too often
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a batch node may have an ASCII locale
    signals.install_signal_handlers()
    try:
        app(prog_name="randsat")
    except SystemExit as exit_request:
        if exit_request.code != TYPER_INTERRUPT_STATUS:
            raise
        signals.report_stop()
        sys.exit(signals.STOPPED_STATUS)
    except RandsatError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # such as a full disk under redirected output
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # skips 0.2 s of garbage collection at exit
