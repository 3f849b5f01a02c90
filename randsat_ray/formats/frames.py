"""Rows of `results` as a pandas DataFrame, with the same dtypes and order from `run` and `compute`."""

from collections.abc import Sequence

import pandas as pd

from randsat_ray.axes import AXES

# The dtype of each column of the view `results`, in the view's order.
RESULT_TYPES = {
    **dict.fromkeys(["sweep", "point_id", "experiment", "method"], "str"),
    **dict.fromkeys(["version", "seed"], "int64"),
    **dict.fromkeys(AXES, "float64"),
    **dict.fromkeys(["k", "n"], "Int64"),
    **dict.fromkeys(["algorithm", "options", "quantity"], "object"),
    **dict.fromkeys(["value", "stderr", "ci_low", "ci_high"], "float64"),
    **dict.fromkeys(["samples", "undecided"], "int64"),
    "cpu_seconds": "float64",
    "status": "str",
    "reason": "object",
}


def build_results_frame(rows: Sequence[Sequence[object]]) -> pd.DataFrame:
    """Return a sorted frame. Each of `rows` has one value for each key of RESULT_TYPES, in that order."""
    columns = list(zip(*rows, strict=True)) or [()] * len(RESULT_TYPES)
    frame = pd.DataFrame(
        {
            name: pd.Series(column, dtype=dtype)
            for (name, dtype), column in zip(RESULT_TYPES.items(), columns, strict=True)
        }
    )
    return frame.sort_values(["experiment", "method", *AXES, "options", "quantity"], ignore_index=True)
