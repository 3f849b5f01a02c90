"""The condensation threshold of random k-SAT, as tabulated by verification/condensation_table.py."""

import csv
from functools import cache
from pathlib import Path

from randsat_ray.theory.approximation import Approximation

TABLE_PATH = Path(__file__).with_name("condensation.csv")


@cache
def read_condensation_table() -> dict[int, Approximation]:
    """Return the threshold d and its error for each k from 2 to 20."""
    with TABLE_PATH.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {int(row["k"]): Approximation(float(row["d"]), float(row["error"])) for row in rows}


def get_condensation_degree(k: int) -> float:
    """Return the threshold d for k >= 2. For k >= 8 it is a lower estimate."""
    table = read_condensation_table()
    if k in table:
        return table[k].value
    # In alpha the threshold is 2^k ln 2 minus a bounded term, so doubling it for each k underestimates it.
    largest_k = max(table)
    return k * 2.0 ** (k - largest_k) * table[largest_k].value / largest_k
