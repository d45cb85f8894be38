"""The options of tasks."""

from collections.abc import Iterable, Mapping
from ctypes import c_char_p
from numbers import Real
from typing import Literal, TypedDict

from treadle import _library
from treadle._session import milliseconds

_DEVICES = {None: 0, "gpu": 1, "cpu": 2}


class Options(TypedDict, total=False):
    """All but `outputs`, which changes what submit() gives. None stands for the default."""

    workers: str | Iterable[str] | None
    resources: Mapping[str, float] | None
    retries: int | None
    priority: int | None
    device: Literal["gpu", "cpu"] | None
    memory: int | None
    share: float | None
    time_limit: float | None
    name: str | None
    copy_inputs: bool | None


def _whole(name: str, value: object, lowest: int = 0, highest: int = 2**63 - 1) -> int:
    """ctypes would wrap a number that is out of range."""
    if not isinstance(value, Real) or not lowest <= float(value) <= highest or value % 1:
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(float(value))


def names_of(workers: str | Iterable[str] | None) -> list[str]:
    return [workers] if isinstance(workers, str) else list(workers or ())


def model_task(options: Options, outputs: int | None) -> _library.Task:
    """A treadle_task that lacks only its function and arguments. libtreadle checks the rest."""
    for name in options.keys() - Options.__optional_keys__:
        known = ", ".join(sorted({"outputs", *Options.__optional_keys__}))
        raise TypeError(f"a task has no option {name!r}; it has {known}")
    device, time_limit = options.get("device"), options.get("time_limit")
    if device not in _DEVICES:
        raise ValueError(f"a task's device is 'gpu' or 'cpu', not {device!r}")
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit is a positive number of seconds, not {time_limit!r}")

    workers = [_library.text(name) for name in names_of(options.get("workers"))]
    resources = [
        _library.Resource(_library.text(name), _whole(f"the amount of {name}", amount))
        for name, amount in (options.get("resources") or {}).items()
    ]
    return _library.Task(
        output_count=1 if outputs is None else _whole("outputs", outputs, 1, 65536),
        workers=_library.array(c_char_p, workers),
        worker_count=len(workers),
        resources=_library.array(_library.Resource, resources),
        resource_count=len(resources),
        retries=_whole("retries", options.get("retries") or 0, 0, 1000),
        priority=_whole("priority", options.get("priority") or 0, -(2**31), 2**31 - 1),
        device=_DEVICES[device],
        memory=_whole("memory", options.get("memory") or 0),
        share=options.get("share") or 0,
        time_limit_ms=max(milliseconds(time_limit), 0),
    )
