"""The time limit of a run: from `--time-limit`, or else from Slurm's deadline."""

import math
import os
import re
import subprocess
import time

from randsat_ray.errors import InputError

SLURM_MARGIN_SECONDS = 120  # or a tenth of the time left, if that is less

_UNITS = {"d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1}
_AMOUNT = r"(\d+(?:\.\d+)?) *(d|h|min|m|s) *"
# Slurm's formats: [hours:]minutes:seconds, and days-hours[:minutes[:seconds]].
_SLURM_FORMATS = (
    r"(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>\d\d)",
    r"(?P<d>\d+)-(?P<h>\d+)(?::(?P<m>\d\d?)(?::(?P<s>\d\d?))?)?",
)


def resolve_time_limit(argument: str | float | None) -> float:
    """Return the limit in seconds. A number from Python is seconds; text needs a unit."""
    if argument is None:
        seconds_left = max(_get_slurm_seconds_left(), 0)
        return seconds_left - min(SLURM_MARGIN_SECONDS, seconds_left / 10)
    text = str(argument).strip().lower()
    if isinstance(argument, str) and re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(
            f"--time-limit {text} needs a unit: {text}m for minutes as in Slurm, {text}s or {text}h"
        )
    seconds = _parse_duration(text) if isinstance(argument, str) else float(argument)
    if seconds is None or not seconds > 0:
        raise InputError(
            f"--time-limit {argument} is not a time above zero such as 23h, 1h30m, 90s, 23:50:00 or 2-12"
        )
    return seconds


def _parse_duration(text: str) -> float | None:
    if text in ("inf", "unlimited"):
        return math.inf
    if re.fullmatch(f"({_AMOUNT})+", text):
        return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_AMOUNT, text))
    for pattern in _SLURM_FORMATS:
        if match := re.fullmatch(pattern, text):
            return sum(float(amount) * _UNITS[unit] for unit, amount in match.groupdict("0").items())
    return None


def _get_slurm_seconds_left() -> float:
    if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdigit():
        return int(end) - time.time()
    if not (job_id := os.environ.get("SLURM_JOB_ID")):
        return math.inf
    # Slurm sets that variable only from version 23.02 on. The id of an array's last task lists every task.
    command = ["squeue", "--noheader", "--jobs", job_id, "--format", "%A %L"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout
    except OSError, subprocess.SubprocessError:
        return math.inf
    match = re.search(rf"^{re.escape(job_id)} (\S+)", output, re.MULTILINE)
    seconds = _parse_duration(match[1]) if match else None
    return math.inf if seconds is None else seconds
