"""A build hook for Hatchling, which adds to the wheel everything that `make install` installs.

pip puts those files under the environment's prefix. So Treadle's commands are the C programs
themselves, with no Python to start first, and the headers, treadle.pc and the man pages come too.
"""

import subprocess
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class InstallHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.prefix = tempfile.TemporaryDirectory()
        subprocess.run(
            ["make", "install", "DESTDIR=", f"PREFIX={self.prefix.name}"], cwd=self.root, check=True
        )
        build_data["shared_data"][self.prefix.name] = ""
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.prefix.cleanup()
