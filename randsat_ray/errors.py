"""The errors that the command line prints as one message, without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class RandsatError(Exception):
    """A run could not continue. Committed data is intact."""

    exit_status = 1


class InputError(RandsatError, ValueError):
    """A sweep, an option or a store is invalid. Nothing was run."""

    exit_status = 2


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prepend `location` to the message of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def suggest_choice(invalid_value: object, choices: Iterable[str]) -> str:
    """Return a sentence with the closest match of `invalid_value` in `choices`, or else with all of them."""
    choices = list(choices)
    matches = difflib.get_close_matches(str(invalid_value).lower(), choices, n=1)
    if matches:
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(choices) or '(none)'}."
