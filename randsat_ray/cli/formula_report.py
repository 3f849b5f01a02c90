"""The output of `randsat formula`."""

import decimal
import json
import logging
import math
from pathlib import Path

from randsat_ray.formats.dimacs import read_dimacs
from randsat_ray.formats.tables import Table, format_text

logger = logging.getLogger(__name__)

MAX_CELL_LENGTH = 60  # characters of a value in the table; JSON is never truncated

type FormulaReport = dict[str, object]  # docs/dimacs.md lists the keys; None means undecided or undefined


def build_report(path: Path, budget: int | None) -> FormulaReport:
    """Analyze a DIMACS file. `budget` is the exact counter's step limit, or None for its default."""
    formula = read_dimacs(path)
    # Imported after parsing, so that a malformed file is rejected before numba loads.
    from randsat_ray.instances.counting import DEFAULT_BUDGET
    from randsat_ray.instances.formula_analysis import analyze_formula
    from randsat_ray.instances.mixed_formulas import from_dimacs_clauses

    analysis = analyze_formula(
        from_dimacs_clauses(formula.n, formula.ors, formula.xors), budget or DEFAULT_BUDGET
    )
    solution_count, frozen_literals = analysis.solution_count, analysis.frozen_literals
    if solution_count is None or (analysis.satisfiable and frozen_literals is None):
        logger.info(
            "Empty values are undecided: they exceed --budget, or the size limits of the exact counter."
        )
    return {
        "variables": formula.n,
        "clauses": len(formula.ors.lengths) + len(formula.xors.lengths),
        "xor_clauses": len(formula.xors.lengths),
        "satisfiable": analysis.satisfiable,
        "solutions": solution_count,
        "log_solutions": math.log(solution_count) if solution_count else None,
        "bethe_log_solutions": analysis.bethe_log_count,
        "bethe_converged": analysis.bethe_converged,
        "core_variables": analysis.core_variable_count,
        "core_clauses": analysis.core_clause_count,
        "frozen_variables": None if frozen_literals is None else len(frozen_literals),
        "frozen_literals": frozen_literals,
    }


def format_report_json(report: FormulaReport) -> str:
    members = ",\n".join(f'  "{name}": {_encode_json(value)}' for name, value in report.items())
    return "{\n" + members + "\n}\n"


def format_report_text(report: FormulaReport) -> str:
    rows = []
    for name, value in report.items():
        text = "" if value is None else f"{value:.12g}" if isinstance(value, float) else _encode_json(value)
        if len(text) > MAX_CELL_LENGTH:
            text = f"{text[:MAX_CELL_LENGTH]}..." + (f" ({len(text):,} digits)" if text.isdigit() else "")
        rows.append((name, text))
    return format_text(Table(["quantity", "value"], rows))


def _encode_json(value: object) -> str:
    if type(value) is not int:
        return json.dumps(value)
    with decimal.localcontext(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX):
        return str(_convert_to_decimal(value))


def _convert_to_decimal(number: int) -> decimal.Decimal:
    """Divide and conquer. The built-in conversion takes quadratic time, and `str` stops at 4,300 digits."""
    shift = number.bit_length() // 2
    if shift < 5000:
        return decimal.Decimal(number)
    high, low = _convert_to_decimal(number >> shift), _convert_to_decimal(number & ((1 << shift) - 1))
    return high * decimal.Decimal(2) ** shift + low
