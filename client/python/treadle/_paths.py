"""Finds libtreadle and Treadle's programs, by looking upwards from the package's own folder."""

from functools import cache
from pathlib import Path

_LIBRARY = "lib/libtreadle.so.0"


@cache
def prefix() -> Path:
    """Returns the folder that holds lib/ and bin/.

    That is the nearest installation or bundle above the package, or a checkout's build/.
    """
    package = Path(__file__).resolve().parent
    for parent in package.parents:
        for folder in (parent, parent / "build"):
            if (folder / _LIBRARY).exists():
                return folder
    raise ImportError(f"no folder above {package} has {_LIBRARY}; in a checkout, run make")


def library() -> str:
    """Returns the path of libtreadle."""
    return str(prefix() / _LIBRARY)


def program(name: str) -> str:
    """Returns the path of one of Treadle's programs, such as "treadle-worker"."""
    return str(prefix() / "bin" / name)
