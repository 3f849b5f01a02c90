"""Write experiments.md from the declarations of the built-in experiments."""

from pathlib import Path

from randsat_ray.declaration import catalogue
from randsat_ray.sweep.manual import build_tables

PAGE = Path(__file__).with_name("experiments.md")
HEADER = """# Experiments

<!-- Written by docs/write_experiments.py. Edit the declarations in randsat_ray/experiments. -->

`randsat experiments NAME` prints an entry, and `randsat new NAME` a sweep file for it.
Fractions are per variable, and logarithms are natural. Where a quantity "holds only" under a condition,
it has no value elsewhere, and the status `out_of_domain`.
[The mathematics](mathematics.md) says how far each result is proved.
"""


def format_markdown(table):
    rows = [table.columns, ["---"] * len(table.columns), *table.rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)


def render_page():
    parts = [HEADER]
    for experiment in map(catalogue.find_experiment, catalogue.BUILT_IN_EXPERIMENTS):
        tables = build_tables(experiment)
        parts += [f"## {experiment.name}\n", experiment.summary + "\n", *map(format_markdown, tables)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
