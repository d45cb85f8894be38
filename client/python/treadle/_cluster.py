"""LocalCluster: a private cluster on this machine.

The cluster is run by a child process, `treadle up --until-eof`, which is called the supervisor
here. It starts the scheduler and the workers, and prints a line once they are ready. It stops them
when its standard input closes, so the cluster ends even if this process is killed. Settings reach
the daemons as TREADLE_* environment variables.
"""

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

# The environment, and LocalCluster's keywords, override these.
_DEFAULT_SETTINGS = {
    "TREADLE_STATE_DIR": "none",
    "TREADLE_LOG_LEVEL": "warning",
    "TREADLE_DRAIN_TIMEOUT": "0",
}
_STOP_TIMEOUT_SECONDS = 5
_LOG_TIMEOUT_SECONDS = 1
_LOG_LINES_IN_ERROR = 4


def _forward_log(log: IO[bytes], last_lines: deque[str]) -> None:
    """Copies the daemons' warnings and the tasks' prints to sys.stderr, until the log closes.

    If the daemons simply inherited the descriptor, a notebook would not show their output.
    """
    with log:
        for line in log:
            text = line.decode(errors="replace")
            last_lines.append(text)
            with suppress(OSError, ValueError):
                sys.stderr.write(text)


def _stop(
    supervisor: subprocess.Popen[bytes], log_thread: threading.Thread, folder: str, owner_pid: int
) -> None:
    """Stops the cluster and deletes its folder. In a forked child, it does nothing."""
    if os.getpid() != owner_pid:
        return
    # SIGTERM stops the workers before the scheduler, so that they do not warn of losing it.
    supervisor.terminate()
    with suppress(subprocess.TimeoutExpired):
        supervisor.wait(_STOP_TIMEOUT_SECONDS)
    supervisor.send_signal(signal.SIGINT)  # stops at once any daemons that are still running
    supervisor.wait()
    for pipe in filter(None, (supervisor.stdin, supervisor.stdout)):
        pipe.close()
    if log_thread is not threading.current_thread():
        log_thread.join(_LOG_TIMEOUT_SECONDS)  # a process that a task started may hold the log open
    shutil.rmtree(folder, ignore_errors=True)


def _check_setting_names(names: Iterable[str]) -> None:
    """Raises for a name that neither daemon lists in its --help.

    The daemons would silently ignore a misspelt environment variable.
    """
    unknown = set(names)
    for daemon in ("treadle-worker", "treadle-scheduler"):
        if unknown:
            usage = subprocess.check_output([_paths.program(daemon), "--help"], text=True)
            unknown -= {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", usage)}
    if unknown:
        raise TypeError(f"there is no setting {min(unknown)!r}; see 'treadle-worker --help'")


def _format_setting(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ",".join(f"{name}={amount}" for name, amount in value.items())
    return str(value)


class LocalCluster:
    """A private scheduler and workers on this machine. Pass it to Client to connect.

    The cluster ends when it is closed, when this object is dropped, or when this process ends. It
    can be used in a `with` statement. By default it keeps no journal.

    Args:
        workers: The number of workers, which are named w0, w1 and so on. The default is one for
            each device.
        device: "cpu", or the indices or UUIDs of GPUs, which the workers take in turn. The default
            is every visible GPU, or the CPU's cores if there is none.
        config: A YAML file of settings.
        **settings: Any settings of the scheduler or the workers, with underscores for hyphens, such
            as memory_limit="4GB".

    Attributes:
        cluster_file: The path of the file by which other programs can connect.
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
        _check_setting_names(settings)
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
            f"TREADLE_{name.upper()}": _format_setting(value)
            for name, value in settings.items()
            if value is not None
        }
        supervisor = subprocess.Popen(
            [_paths.program("treadle"), "up", "--until-eof"]
            + [f"--{name}={value}" for name, value in flags.items() if value is not None],
            env={**_DEFAULT_SETTINGS, **os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # so that Ctrl-C reaches the program, and not the cluster
        )
        last_lines: deque[str] = deque(maxlen=_LOG_LINES_IN_ERROR)
        log_thread = threading.Thread(
            target=_forward_log,
            args=(supervisor.stderr, last_lines),
            name="treadle-log",
            daemon=True,
        )
        log_thread.start()
        self._finalizer = weakref.finalize(self, _stop, supervisor, log_thread, folder, os.getpid())
        is_ready = supervisor.stdout and supervisor.stdout.readline()
        if not is_ready:
            self.close()
            raise TreadleError(f"cannot start a cluster:\n{''.join(last_lines).rstrip()}")

    def close(self) -> None:
        """Stops the workers and the scheduler, and waits until they have exited."""
        self._finalizer()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<treadle.LocalCluster {self.cluster_file if self._finalizer.alive else 'closed'}>"
