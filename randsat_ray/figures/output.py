"""Rendering of charts to image files, each with a CSV file of its data."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from randsat_ray.errors import InputError
from randsat_ray.figures import notation, style
from randsat_ray.figures.chart import Chart
from randsat_ray.figures.data import is_numeric
from randsat_ray.formats.tables import Table, format_csv

MAX_NAME_PART_BYTES = 48  # four parts must fit in one file name
OMITTED_CSV_COLUMNS = ("options", "cpu_seconds", "is_probe", "in_alpha")  # each option has its own column
CSV_BLOCK_ROWS = 100_000
# Without timestamps, a rerun writes identical files.
IMAGE_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def write_charts(
    sweep: str, charts: Iterable[Chart], output_directory: Path, image_format: str
) -> Iterator[tuple[Chart, Path, Path]]:
    """Write each chart, and yield it with the paths of its image and its CSV file.

    Args:
        sweep: The sweep's name, which starts each file name.
        image_format: "png", "pdf" or "svg".

    Raises:
        InputError: A file cannot be written.
    """
    stem_counts: Counter[str] = Counter()
    for chart in charts:
        stem = _build_file_stem(sweep, chart)
        stem_counts[stem] += 1
        if stem_counts[stem] > 1:
            stem += f"-{stem_counts[stem]}"
        image_path, csv_path = output_directory / f"{stem}.{image_format}", output_directory / f"{stem}.csv"
        with prepare_output_directory(output_directory):
            image_path.write_bytes(render_chart(chart, image_format))
            with csv_path.open("w", encoding="utf-8", newline="") as csv_file:
                csv_file.writelines(_format_csv_blocks(chart.rows))
        yield chart, image_path, csv_path


@contextmanager
def prepare_output_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and convert an OSError from that or from the block to an InputError."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"--out: cannot write {error.filename or directory}: {error.strerror}") from None


def render_chart(chart: Chart, image_format: str, dpi: int = 300) -> bytes:
    """Return the image of `chart` in the journal style, whatever the caller's rcParams."""
    with matplotlib.style.context(["default", style.JOURNAL_RC_PARAMS]):
        figure = Figure((style.WIDTH_INCHES, chart.height), layout="constrained")
        renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
        axes = figure.add_subplot()
        chart.draw(axes)
        if legend := axes.get_legend():
            figure.set_figheight(chart.height + legend.get_window_extent(renderer).height / figure.dpi)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=image_format, dpi=dpi, metadata=IMAGE_METADATA.get(image_format))
    return buffer.getvalue()


def sanitize_file_name(text: str) -> str:
    """Return `text` as part of a file name. If that alters it, a hash keeps distinct texts distinct."""
    sanitized = re.sub(r"[^\w.-]+", "_", text).lstrip(".-")
    sanitized = sanitized.encode()[:MAX_NAME_PART_BYTES].decode(errors="ignore")
    if sanitized == text:
        return text
    return f"{sanitized}_{hashlib.blake2b(text.encode(), digest_size=3).hexdigest()}"


def _build_file_stem(sweep: str, chart: Chart) -> str:
    settings = "-".join(
        ("" if name in ("method", "algorithm") else name) + notation.format_plain_value(value)
        for name, value in chart.settings.items()
    )
    return "-".join(map(sanitize_file_name, filter(None, (sweep, chart.experiment, chart.name, settings))))


def _format_csv_blocks(rows: pd.DataFrame) -> Iterator[str]:
    """Yield the output of `format_csv`, several times faster: each distinct value is formatted once."""
    names = [name for name in rows.columns if name not in OMITTED_CSV_COLUMNS and rows[name].notna().any()]
    yield format_csv(Table(names, []))
    for start in range(0, len(rows), CSV_BLOCK_ROWS):
        block = rows[start : start + CSV_BLOCK_ROWS]
        columns = [_format_csv_column(block[name]) for name in names]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _format_csv_column(column: pd.Series[float] | pd.Series[str]) -> list[str]:
    codes, values = pd.factorize(column)
    if is_numeric(column):
        texts = [repr(value).removesuffix(".0") for value in values.tolist()]
    else:
        texts = [value if str(value).isalnum() else format_csv(Table([value], []))[:-1] for value in values]
    # A null has the code -1, which selects the empty string.
    cells: list[str] = np.array([*map(str, texts), ""], object)[codes].tolist()
    return cells
