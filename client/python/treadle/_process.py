"""Records whether this process is an executor, and which worker it belongs to."""

_worker: str | None = None


def become_executor(worker_name: str) -> None:
    """Marks this process as an executor of the worker with that name."""
    global _worker
    _worker = worker_name


def is_executor() -> bool:
    return _worker is not None


def worker() -> str | None:
    """Returns the name of this executor's worker, or None in any other process."""
    return _worker
