"""Parameter sweeps for random 2-SAT, k-SAT and k-XORSAT."""

from typing import TYPE_CHECKING

from randsat_ray.errors import InputError, RandsatError

if TYPE_CHECKING:
    from randsat_ray.api import compute, load, plot, run, samples, sql

__all__ = ["InputError", "RandsatError", "compute", "load", "plot", "run", "samples", "sql"]


def __getattr__(name: str) -> object:
    # Lazy, because `api` imports pandas, which would slow the start of the command line and the workers.
    if name in __all__:
        from randsat_ray import api

        return getattr(api, name)
    raise AttributeError(f"module 'randsat_ray' has no attribute '{name}'")
