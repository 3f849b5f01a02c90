import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from randsat_ray.installation import PACKAGE_DIRECTORY, hash_sources
from randsat_ray.kernels.compiler import kernel


def test_changed_callee_in_a_new_package_invalidates_the_cache(tmp_path):
    shutil.copytree(PACKAGE_DIRECTORY, "randsat_ray")
    Path("randsat_ray/new_package").mkdir()
    helper = "from randsat_ray.kernels.compiler import kernel\n@kernel\ndef helper():\n    return {}\n"
    caller = "from .helper import helper, kernel\n@kernel\ndef caller():\n    return helper()\n"
    Path("randsat_ray/new_package/caller.py").write_text(caller)
    script = (
        "from randsat_ray.new_package.caller import caller; print(caller(), len(caller.stats.cache_hits))"
    )

    def call_kernel(value, cache=tmp_path / "cache"):
        Path("randsat_ray/new_package/helper.py").write_text(helper.format(value))
        environment = os.environ | {"RANDSAT_CACHE_DIR": str(cache)}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", script], env=environment, text=True
        ).split()

    assert [call_kernel(1), call_kernel(1), call_kernel(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert call_kernel(3, cache="/dev/null/nowhere") == ["3", "0"]


@pytest.mark.parametrize("damage", ["empty index", "empty data", "flipped bit"])
def test_damaged_kernel_cache_is_a_miss_and_is_repaired(tmp_path, damage):
    Path("mine.py").write_text(
        "from randsat_ray.kernels.compiler import kernel\n@kernel\ndef f():\n    return 7\n"
    )
    command = [sys.executable, "-B", "-c", "from mine import f; print(f(), len(f.stats.cache_hits))"]

    def call_kernel():
        environment = os.environ | {"RANDSAT_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, env=environment, text=True).split()

    assert call_kernel() == ["7", "0"]
    (path,) = Path("cache").rglob("*.nbi" if damage == "empty index" else "*.nbc")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content if damage == "flipped bit" else b"")
    assert [call_kernel(), call_kernel()] == [["7", "0"], ["7", "1"]]


def test_bounds_checking_does_not_load_unchecked_code(tmp_path):
    Path("mine.py").write_text(
        "from randsat_ray.kernels.compiler import kernel\n@kernel\ndef f(a):\n    return a[3]\n"
    )
    command = [sys.executable, "-B", "-c", "import numpy, mine; mine.f(numpy.zeros(9)[:3])"]
    environment = os.environ | {"RANDSAT_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run(command, env=environment | {"NUMBA_BOUNDSCHECK": "0"}, check=True)
    checked = subprocess.run(
        command, env=environment | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert "IndexError" in checked.stderr


def test_kernel_in_an_unhashed_package_is_refused():
    def get_zero():
        return 0

    get_zero.__module__ = "randsat_ray.store.writer"
    with pytest.raises(ValueError, match="KERNEL_FREE_PACKAGES"):
        kernel(get_zero)


def test_hash_of_a_renamed_package_is_an_error():
    with pytest.raises(ValueError, match="no subpackage 'searches'"):
        hash_sources("searches")
