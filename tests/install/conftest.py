import sys

import pytest
from shell import ROOT, Shell, pip_install, run


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture(scope="session")
def wheel_environment(tmp_path_factory):
    """A virtual environment in which a wheel, built from the checkout, has been installed."""
    folder = tmp_path_factory.mktemp("wheel")
    prefix = folder / "an [odd] env"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip_install(prefix, *folder.glob("treadle-*.whl"))
    return prefix
