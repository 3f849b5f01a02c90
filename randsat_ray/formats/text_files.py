"""Reading users' sweep, SQL and Python files."""

from pathlib import Path

from randsat_ray.errors import InputError

MAX_FILE_CHARACTERS = 10_000_000


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file. Raise InputError if it is unreadable, undecodable or too long."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_FILE_CHARACTERS:
        raise InputError(f"{path}: the file is over the limit of {MAX_FILE_CHARACTERS // 10**6} MB")
    return text
