"""Where libtreadle and the programs are."""

from functools import cache
from pathlib import Path

_LIBRARY = "lib/libtreadle.so.0"


@cache
def prefix() -> Path:
    """The nearest folder above the package that is an installation, a bundle or a built checkout."""
    package = Path(__file__).resolve().parent
    for parent in package.parents:
        for folder in (parent, parent / "build"):
            if (folder / _LIBRARY).exists():
                return folder
    raise ImportError(f"no folder above {package} has {_LIBRARY}; in a checkout, run make")


def library() -> str:
    return str(prefix() / _LIBRARY)


def program(name: str) -> str:
    return str(prefix() / "bin" / name)
