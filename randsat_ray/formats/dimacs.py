"""DIMACS files of clauses, with CryptoMiniSat's lines `x1 2 0` for XOR clauses."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from array import array
from collections.abc import Callable, Iterator
from compression import zstd
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.errors import InputError, prefix_errors

MAX_CHARACTERS = 250_000_000
MAX_VARIABLES = 10**7


def _open_legacy_lzma(path: Path, mode: str, **options: Any) -> IO[Any]:
    return lzma.open(path, mode, format=lzma.FORMAT_ALONE if "w" in mode else None, **options)


OPENERS: dict[str, Callable[..., IO[Any]]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".lzma": _open_legacy_lzma,
    ".zst": zstd.open,
}
# The model counting competition's header may end in the count of projected variables.
_HEADER = re.compile(r"p\s+cnf\s+([0-9]{1,18})\s+([0-9]{1,18})(?:\s+[0-9]{1,18})?", re.IGNORECASE)
_LITERALS = re.compile(r"(?:[-+]?[0-9]{1,18}(?:\s+|$))*+")
_COUNTING_DIRECTIVE = re.compile(
    r"c\s+(?:t\s+(?:pmc|wmc|pwmc|wpmc)\b|(?:p\s+show|p\s+weight|ind)(?=\s+-?[0-9]))", re.IGNORECASE
)
_CLAUSES_PER_WRITE = 2**16
_SEGMENT_CHARACTERS = 2**16  # longer lines are read in segments, so an error is found in bounded memory
_TOKENS_PER_CHECK = 2**16


class Clauses(NamedTuple):
    """Clauses as in the file, with any repeated literals and tautologies."""

    literals: NDArray[np.int64]  # from ±1 to ±n, of all clauses concatenated
    lengths: NDArray[np.int64]  # one per clause

    def select_clauses(self, mask: NDArray[np.bool_]) -> Clauses:
        return Clauses(self.literals[np.repeat(mask, self.lengths)], self.lengths[mask])


class DimacsFormula(NamedTuple):
    n: int
    ors: Clauses  # satisfied by at least one true literal
    xors: Clauses  # satisfied by an odd number of true literals


def read_dimacs(path: Path) -> DimacsFormula:
    """Read a file, or standard input if `path` is "-". Raise InputError with the line number of any error."""
    # A comment may be in any encoding. Anywhere else a replacement character is a syntax error.
    decoding_options: dict[str, Any] = {"encoding": "utf-8-sig", "errors": "replace"}
    is_stdin = str(path) == "-"
    with prefix_errors("standard input" if is_stdin else str(path)):
        try:
            with (
                io.TextIOWrapper(sys.stdin.buffer, **decoding_options)
                if is_stdin
                else _open_file(path, "rt", **decoding_options) as file
            ):
                return _parse_formula(_read_segments(file))
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            raise InputError(f"cannot read the file: {getattr(error, 'strerror', None) or error}") from None


def write_dimacs(path: Path, n: int, clauses: NDArray[np.int32], is_xor: bool, comment: str) -> None:
    """Write a formula, compressed if the suffix of `path` is in OPENERS.

    Args:
        clauses: Shape (m, k): the literals of each clause, from ±1 to ±n.
        is_xor: Whether all clauses are XOR clauses.

    Raises:
        InputError: If the file cannot be written.
    """
    line_format = "x" * is_xor + "%d " * clauses.shape[1] + "0\n"
    try:
        with _open_file(path, "wt", encoding="utf-8") as file:
            file.write(f"c {' '.join(comment.split())}\np cnf {n} {len(clauses)}\n")
            for start in range(0, len(clauses), _CLAUSES_PER_WRITE):
                rows = clauses[start : start + _CLAUSES_PER_WRITE]
                file.write(line_format * len(rows) % tuple(rows.ravel().tolist()))
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror}") from None


def _open_file(path: Path, mode: str, **options: str) -> IO[str]:
    return OPENERS.get(path.suffix.lower(), open)(path, mode, **options)  # type: ignore[no-any-return]


def _read_segments(file: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield (line number, text), skipping blank lines and comments. A long line is split between tokens."""
    remaining_characters, line_number = MAX_CHARACTERS, 1
    is_line_start, is_comment, partial_token = True, False, ""
    while (text := file.readline(_SEGMENT_CHARACTERS)) or partial_token:
        remaining_characters -= len(text)
        if remaining_characters < 0:
            raise InputError(f"the text is over the limit of {MAX_CHARACTERS // 10**6} MB")
        is_line_end = len(text) < _SEGMENT_CHARACTERS or text[-1] == "\n"
        text, partial_token = partial_token + text, ""
        if not is_line_end and not text[-1].isspace():
            last_token = text.rsplit(maxsplit=1)[-1]
            if len(last_token) < _SEGMENT_CHARACTERS:
                text, partial_token = text.removesuffix(last_token), last_token
        if text := text.strip():
            if is_line_start:
                is_line_start, is_comment = False, text[0] in "cC"
                if is_comment and (directive := _COUNTING_DIRECTIVE.match(text)):
                    raise InputError(
                        f"line {line_number}: '{directive[0]}' asks for a projected or weighted count, "
                        "which is not supported. Remove such lines to count all solutions."
                    )
            if not is_comment:
                yield line_number, text
        if is_line_end:
            line_number, is_line_start = line_number + 1, True


class _BodyParser:
    """Parses the tokens after the header, and validates them against it in batches."""

    def __init__(self, header_line: int, n: int, declared_count: int) -> None:
        self.header_line, self.n, self.declared_count = header_line, n, declared_count
        self.tokens = array("i")  # the literals, with the 0 that ends each clause
        self.xor_starts = array("q")  # the index in `tokens` of each XOR clause
        self.last_line = header_line
        self._clause_count = 0
        # Not yet validated: the tokens, and each segment's line number and end index among them.
        self._pending: list[int] = []
        self._pending_lines: list[int] = []
        self._pending_ends: list[int] = []
        self.is_clause_open = False

    def add_segment(self, line_number: int, text: str) -> None:
        if text[0] in "xX":
            if self.is_clause_open:
                raise InputError(
                    f"line {line_number}: an XOR clause begins, but the previous clause did not end in 0"
                )
            self.xor_starts.append(len(self.tokens) + len(self._pending))
            text, self.is_clause_open = text[1:].lstrip(), True
        if not _LITERALS.fullmatch(text):
            raise InputError(f"line {line_number}: {_describe_syntax_error(text)}")
        self.last_line = line_number
        if text:
            self._pending += map(int, text.split())
            self._pending_lines.append(line_number)
            self._pending_ends.append(len(self._pending))
            self.is_clause_open = self._pending[-1] != 0
        if len(self._pending) > _TOKENS_PER_CHECK:
            self.flush_pending()
            if self._clause_count - len(self.xor_starts) > self.declared_count:
                raise self.create_count_error(f"at least {self._clause_count}")

    def flush_pending(self) -> None:
        tokens = np.array(self._pending, np.int64)
        for index in np.flatnonzero(np.abs(tokens) > self.n)[:1]:
            raise InputError(
                f"line {self._pending_lines[np.searchsorted(self._pending_ends, index, 'right')]}: there is "
                f"no variable {abs(tokens[index])}, since the header on line {self.header_line} "
                f"declares {self.n}"
            )
        self._clause_count += int(np.count_nonzero(tokens == 0))
        self.tokens.frombytes(tokens.astype(np.intc).tobytes())
        self._pending, self._pending_lines, self._pending_ends = [], [], []

    def create_count_error(self, actual_count: int | str) -> InputError:
        return InputError(
            f"line {self.header_line}: the header declares {self.declared_count} clauses, "
            f"but the file has {actual_count}"
        )


def _parse_formula(segments: Iterator[tuple[int, str]]) -> DimacsFormula:
    parser = _BodyParser(*_parse_header(segments))
    for line_number, text in segments:
        if text[0] == "%":  # SATLIB's end marker
            _reject_trailing_data(segments)
            break
        parser.add_segment(line_number, text)
    parser.flush_pending()
    # False only if the file ends in a bare `x`.
    has_literals = len(parser.tokens) not in parser.xor_starts[-1:]
    parser.tokens.extend([0] * parser.is_clause_open)
    tokens = np.array(parser.tokens, np.int64)
    ends = np.flatnonzero(tokens == 0)
    # Some writers do not count XOR clauses, and some omit the last 0.
    matches_header = parser.declared_count in (len(ends), len(ends) - len(parser.xor_starts))
    if parser.is_clause_open and not (has_literals and parser.declared_count == len(ends)):
        raise InputError(
            f"line {parser.last_line}: the last clause does not end in 0. The file may be truncated."
        )
    if not matches_header:
        raise parser.create_count_error(len(ends))
    clauses = Clauses(tokens[tokens != 0], np.diff(ends, prepend=-1) - 1)
    is_xor = np.isin(ends - clauses.lengths, parser.xor_starts)
    return DimacsFormula(parser.n, clauses.select_clauses(~is_xor), clauses.select_clauses(is_xor))


def _parse_header(segments: Iterator[tuple[int, str]]) -> tuple[int, int, int]:
    """Return the header's line number, variable count and clause count."""
    expected = "the header 'p cnf VARIABLES CLAUSES'"
    line_number, text = next(segments, (0, ""))
    if not text:
        raise InputError(f"the file does not contain {expected}")
    if not (header := _HEADER.fullmatch(text)):
        raise InputError(f"line {line_number}: expected {expected}, not {_quote_text(text)}")
    if int(header[1]) > MAX_VARIABLES:
        raise InputError(f"line {line_number}: {header[1]} variables are over the limit of {MAX_VARIABLES:,}")
    return line_number, int(header[1]), int(header[2])


def _reject_trailing_data(segments: Iterator[tuple[int, str]]) -> None:
    for line_number, text in segments:
        if text != "0":
            raise InputError(f"line {line_number}: {_quote_text(text)} follows the '%' that ends the clauses")


def _describe_syntax_error(text: str) -> str:
    if _HEADER.match(text):
        return "this is a second header. A file holds one formula."
    token = next(token for token in text.split() if not _LITERALS.fullmatch(token))
    return f"{_quote_text(token)} is not a literal, such as 7 or -7"


def _quote_text(text: str) -> str:
    if "\0" in text or "\ufffd" in text:
        return f"data that is not UTF-8 text (a compressed file's name must end in {', '.join(OPENERS)})"
    return repr(text[:40])
