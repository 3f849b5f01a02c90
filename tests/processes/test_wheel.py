import os
import subprocess
import sys
import zipfile
from pathlib import Path

from support import ROOT, read_rows


def test_wheel_runs_a_starter_sweep_outside_the_checkout():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    script = """
        "$PYTHON" -c 'import randsat_ray; assert "/site/" in randsat_ray.__file__' &&
        "$PYTHON" -m randsat_ray new xorsat.boundaries > s.toml && "$PYTHON" -m randsat_ray run s.toml
    """
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(Path("site").absolute())}
    subprocess.run(script, shell=True, env=environment, check=True)
    assert {row["status"] for row in read_rows("randsat.db")} == {"done"}
