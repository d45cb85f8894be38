"""Runs commands as a new user would: in an empty home, and with nothing of ours on any path."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")

# In these namespaces a script can hide folders, and whatever it leaves running ends with it.
NAMESPACES = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
if os.geteuid() != 0:
    NAMESPACES.append("--map-root-user")


def run(*command, **options):
    """Run a command, which must succeed, and return its output."""
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def make(*arguments, **options):
    return run("make", "-C", ROOT, *arguments, **options)


def pip_install(prefix, *arguments):
    run(sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", *arguments)


class Shell:
    """Call one with a bash script, which must succeed, to get the script's output.

    The script runs in `home`, and cannot see the checkout unless `sees_checkout` is true. Any other
    keyword argument is an environment variable.
    """

    def __init__(self, home):
        if subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode != 0:
            pytest.skip("it needs root, or user namespaces")
        self.home = home
        ours = ("TREADLE_", "UCX_", "RAPIDS_", "PYTHON", "PKG_CONFIG", "LD_", "VIRTUAL_ENV", "XDG_")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        self.env["HOME"] = str(home)
        self.env["PIP_COMPILE"] = "0"

    def use(self, prefix):
        """Set the variables that a user of the installation in `prefix` would set."""
        self.env["PATH"] = f"{prefix}/bin:{self.env['PATH']}"
        self.env["PKG_CONFIG_PATH"] = f"{prefix}/lib/pkgconfig"

    def __call__(self, script, *, sees_checkout=False, **variables):
        if not sees_checkout:
            script = f"mount -t tmpfs gone {shlex.quote(str(ROOT))}\n{script}"
        # The first process of a PID namespace ignores signals, so that is a shell which only waits.
        init = ["sh", "-c", 'bash -eo pipefail -c "$0"; exit $?']
        return run(*NAMESPACES, *init, script, cwd=self.home, env=self.env | variables)
