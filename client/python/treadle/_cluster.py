"""A private cluster, which `treadle up` starts and keeps."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from treadle import _paths
from treadle._errors import TreadleError

if TYPE_CHECKING:
    from typing_extensions import Self

_DEFAULTS = {
    "TREADLE_STATE_DIR": "none",
    "TREADLE_LOG_LEVEL": "warning",
    "TREADLE_DRAIN_TIMEOUT": "0",
}
_STOP_SECONDS = 5


def _forward(log: IO[bytes], last_lines: deque[str]) -> None:
    """By way of sys.stderr, the daemons' warnings and the tasks' prints reach a notebook too."""
    with log:
        for line in log:
            text = line.decode(errors="replace")
            last_lines.append(text)
            with suppress(OSError, ValueError):
                sys.stderr.write(text)


def _stop(
    keeper: subprocess.Popen[bytes], logger: threading.Thread, folder: str, owner: int
) -> None:
    if os.getpid() != owner:
        return
    keeper.terminate()  # which stops the workers first, so that they do not miss their scheduler
    with suppress(subprocess.TimeoutExpired):
        keeper.wait(_STOP_SECONDS)
    keeper.send_signal(signal.SIGINT)
    keeper.wait()
    for pipe in filter(None, (keeper.stdin, keeper.stdout)):
        pipe.close()
    if logger is not threading.current_thread():
        logger.join(1)  # a process that some task has started may hold the log open
    shutil.rmtree(folder, ignore_errors=True)


def _check_names(names: Iterable[str]) -> None:
    """Settings travel as variables, where a misspelt one would go unnoticed."""
    unknown = set(names)
    for daemon in ("treadle-worker", "treadle-scheduler"):
        if unknown:
            usage = subprocess.check_output([_paths.program(daemon), "--help"], text=True)
            unknown -= {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", usage)}
    if unknown:
        raise TypeError(f"there is no setting {min(unknown)!r}; see 'treadle-worker --help'")


def _spell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ",".join(f"{name}={amount}" for name, amount in value.items())
    return str(value)


class LocalCluster:
    """A scheduler and workers on this machine, which end with this object or this process.

    workers: how many, named w0, w1 and so on. By default, one for each device.
    device: "cpu", or GPUs' indices or UUIDs, which the workers take in turn. By default, every
        visible GPU, or else the CPU's cores.
    config: a YAML file of settings.
    settings: any setting of the scheduler's or the workers', such as memory_limit="4GB".
    """

    def __init__(
        self,
        workers: int | None = None,
        device: str | int | Iterable[str | int] | None = None,
        *,
        config: str | os.PathLike[str] | None = None,
        **settings: object,
    ) -> None:
        if not isinstance(device, (str, int)) and device is not None:
            device = ",".join(map(str, device))
        _check_names(settings)
        folder = tempfile.mkdtemp(prefix="treadle-")
        self.cluster_file = os.path.join(folder, "cluster.yaml")
        flags = {
            "cluster-file": self.cluster_file,
            "prefix": "w",
            "workers": workers,
            "devices": device,
            "config": config,
        }
        variables = {
            f"TREADLE_{name.upper()}": _spell(value)
            for name, value in settings.items()
            if value is not None
        }
        keeper = subprocess.Popen(
            [_paths.program("treadle"), "up", "--until-eof"]
            + [f"--{name}={value}" for name, value in flags.items() if value is not None],
            env={**_DEFAULTS, **os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the program
        )
        last_lines: deque[str] = deque(maxlen=4)
        logger = threading.Thread(
            target=_forward, args=(keeper.stderr, last_lines), name="treadle-log", daemon=True
        )
        logger.start()
        self._stop = weakref.finalize(self, _stop, keeper, logger, folder, os.getpid())
        if not (keeper.stdout and keeper.stdout.readline()):
            self.close()
            raise TreadleError(f"cannot start a cluster:\n{''.join(last_lines).rstrip()}")

    def close(self) -> None:
        self._stop()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<treadle.LocalCluster {self.cluster_file if self._stop.alive else 'closed'}>"
