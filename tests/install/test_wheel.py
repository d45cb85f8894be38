"""Tests a wheel, with the checkout hidden, and how it chooses among several copies of UCX."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from shell import ROOT, pip_install, run

PREFER_SYSTEM = "RAPIDS_LIBUCX_PREFER_SYSTEM_LIBRARY"

PROGRAM = """
import treadle
with treadle.LocalCluster(workers=2, device="cpu") as cluster, treadle.Client(cluster) as client:
    x = client.scatter(bytes(1 << 20))
    print(client.submit(lambda data: len(data) + 1, x).result(timeout=60))
"""
PRINT_UCX = """
print(*sorted({line.split(None, 5)[5] for line in open("/proc/self/maps") if "/libucp." in line}))
"""

# A script that makes the machine seem to have an InfiniBand port in this state.
INFINIBAND = """
    mount -t tmpfs pretend /sys/class
    port=/sys/class/infiniband/mlx5_0/ports/1
    mkdir -p $port && echo '{state}' >$port/state && echo InfiniBand >$port/link_layer
"""


@pytest.fixture(scope="module")
def wheel_environment(tmp_path_factory):
    """A virtual environment in which a wheel, built from the checkout, has been installed."""
    folder = tmp_path_factory.mktemp("wheel")
    prefix = folder / "an [odd] env"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip_install(prefix, *folder.glob("treadle-*.whl"))
    return prefix


def test_the_wheel_has_the_commands(shell, wheel_environment):
    shell.use(wheel_environment)
    for name in "treadle", "treadle-scheduler", "treadle-worker":
        assert shell(f"command -v {name}") == f"{wheel_environment}/bin/{name}\n"
    assert "hello\n" in shell("treadle run --local -- echo hello")


def test_the_wheel_has_the_package(shell, wheel_environment):
    shell.use(wheel_environment)
    assert shell('python -c "$PROGRAM"', PROGRAM=PROGRAM, TREADLE_TRANSPORT="ucx") == "1048577\n"
    version = "import treadle, importlib.metadata as m; print('treadle', m.version('treadle'))"
    assert shell(f'python -c "{version}"') == shell("treadle --version")


# ---- Which UCX ----


@pytest.fixture(scope="module")
def libucx(wheel_environment):
    """The folder of RAPIDS's libraries, installed beside Treadle for the tests below."""
    pip_install(wheel_environment, "--no-compile", "libucx-cu12")
    [package] = wheel_environment.glob("lib/python3*/site-packages/libucx")
    yield package / "lib"
    shutil.rmtree(package)


@pytest.fixture
def doctor(shell, wheel_environment, libucx):
    """A function that returns the folder of the UCX that `treadle doctor` loads, and its reason."""

    def loaded_ucx(before="", **variables):
        report = shell(f"{before}\ntreadle doctor --local --json 2>/dev/null || true", **variables)
        ucx = json.loads(report)["ucx"]
        return Path(ucx["library"]).parent, ucx["reason"]

    shell.use(wheel_environment)
    return loaded_ucx


@pytest.fixture
def bundled(wheel_environment):
    folder = wheel_environment / "lib/treadle/ucx/lib"
    if not folder.exists():
        pytest.skip("it needs DEPS=conda")
    return folder


@pytest.fixture
def sites_ucx(bundled, tmp_path):
    """Another UCX, as a site's `module load ucx` would put on LD_LIBRARY_PATH."""
    return shutil.copytree(bundled, tmp_path / "site")


def test_a_libucx_wheel_comes_first(doctor, libucx, sites_ucx):
    expected = libucx, "a libucx wheel is installed"
    assert doctor(LD_LIBRARY_PATH=str(sites_ucx)) == expected
    assert doctor(LD_LIBRARY_PATH=str(sites_ucx), **{PREFER_SYSTEM: "False"}) == expected


def test_the_setting_outranks_a_libucx_wheel(doctor, bundled):
    path = str(bundled / "libucp.so.0")
    assert doctor(TREADLE_UCX_LIBRARY=path) == (bundled, "ucx-library names it")


def test_a_libucx_wheel_is_passed_over_with_infiniband(doctor, libucx, bundled):
    folder, reason = doctor(INFINIBAND.format(state="4: ACTIVE"))
    assert folder == bundled
    assert "the libucx wheel lacks InfiniBand" in reason
    assert doctor(INFINIBAND.format(state="1: DOWN"))[0] == libucx


def test_the_systems_ucx_can_be_preferred(doctor, sites_ucx):
    assert doctor(LD_LIBRARY_PATH=str(sites_ucx), **{PREFER_SYSTEM: "true"}) == (
        sites_ucx,
        f"it is on LD_LIBRARY_PATH, and {PREFER_SYSTEM} is set",
    )


def test_the_wheel_serves_if_the_system_has_none_that_loads(doctor, libucx, tmp_path):
    (tmp_path / "libucp.so.0").touch()
    folder, reason = doctor(LD_LIBRARY_PATH=str(tmp_path), **{PREFER_SYSTEM: "true"})
    assert folder == libucx
    assert "the system has none" in reason


def test_the_active_environments_wheel_serves_another_installation(doctor, libucx, tmp_path):
    prefix = libucx.parents[4]
    for part in "bin", "lib/treadle":
        if (prefix / part).exists():
            shutil.copytree(prefix / part, tmp_path / part, symlinks=True)
    assert doctor("PATH=~/bin:$PATH")[0] != libucx
    assert doctor("PATH=~/bin:$PATH", VIRTUAL_ENV=str(prefix))[0] == libucx


def test_data_moves_over_the_wheels_ucx_and_rapids_shares_it(shell, wheel_environment, libucx):
    shell.use(wheel_environment)
    program = f"{PROGRAM}import libucx; libucx.load_library(){PRINT_UCX}"
    output = shell('python -c "$PROGRAM"', PROGRAM=program, TREADLE_TRANSPORT="ucx")
    assert output.strip() == f"1048577\n{libucx}/libucp.so"


def test_a_ucx_that_is_loaded_already_is_kept(shell, wheel_environment, libucx, sites_ucx):
    shell.use(wheel_environment)
    program = f"import ctypes; ctypes.CDLL('{sites_ucx}/libucp.so.0'){PROGRAM}{PRINT_UCX}"
    output = shell('python -c "$PROGRAM"', PROGRAM=program, TREADLE_TRANSPORT="ucx")
    assert output.strip() == f"1048577\n{sites_ucx}/libucp.so.0"
