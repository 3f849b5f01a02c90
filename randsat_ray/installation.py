"""The hash that identifies this copy of the package, and the directory of its compiled code."""

import functools
import hashlib
import os
from pathlib import Path

import platformdirs

PACKAGE_DIRECTORY = Path(__file__).parent
CACHE_VARIABLE = "RANDSAT_CACHE_DIR"


@functools.cache
def hash_sources(*packages: str, excluded: tuple[str, ...] = ()) -> str:
    """Hash the Python sources of the subpackages `packages` (by default, of everything) but not `excluded`.

    Raises:
        ValueError: If a named subpackage does not exist, as after a rename.
    """
    for package in (*packages, *excluded):
        if not (PACKAGE_DIRECTORY / package / "__init__.py").is_file():
            raise ValueError(f"randsat_ray has no subpackage '{package}'")
    digest = hashlib.blake2b(digest_size=8)
    for package in packages or ("",):
        for path in sorted((PACKAGE_DIRECTORY / package).rglob("*.py")):
            if (relative_path := path.relative_to(PACKAGE_DIRECTORY)).parts[0] not in excluded:
                digest.update(relative_path.as_posix().encode())
                digest.update(path.read_bytes())
    return digest.hexdigest()


def get_cache_root() -> Path:
    directory = os.environ.get(CACHE_VARIABLE) or os.environ.get("NUMBA_CACHE_DIR")
    return Path(directory).absolute() if directory else platformdirs.user_cache_path("randsat")
