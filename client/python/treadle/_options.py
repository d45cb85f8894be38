"""Checks a task's options, and converts them to a treadle_task."""

from collections.abc import Iterable, Mapping
from ctypes import byref, c_char_p, c_uint64
from numbers import Real
from typing import Literal, TypedDict

from treadle import _gpu_inputs, _library
from treadle._timeouts import milliseconds

_DEVICES = {None: 0, "gpu": 1, "cpu": 2}  # the values of treadle_device
_CPU_LIMIT = 65536
_OUTPUT_LIMIT = 65536
_RANK_LIMIT = 4096
_RETRY_LIMIT = 1000
_CONCURRENCY_LIMIT = 10000


class Options(TypedDict, total=False):
    """The options that Client.options() documents. None stands for an option's default.

    `outputs` and `ranks` are kept apart, because they change the type that submit() returns.
    """

    workers: str | Iterable[str] | None
    resources: Mapping[str, float] | None
    retries: int | None
    priority: int | None
    device: Literal["gpu", "cpu"] | None
    cpus: int | None
    host_memory: int | str | None
    memory: int | str | None
    share: float | None
    time_limit: float | None
    name: str | None
    copy_inputs: bool | None
    gpu_inputs: Literal["cupy", "torch"] | None
    restarts: int | None
    concurrency: int | None


OPTION_NAMES = Options.__optional_keys__


def _whole_number(name: str, value: object, lowest: int = 0, highest: int = 2**63 - 1) -> int:
    """Checks a number, since ctypes would silently wrap one that is out of range."""
    if not isinstance(value, Real) or not lowest <= float(value) <= highest or value % 1:
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(float(value))


def _size(name: str, value: object) -> int:
    """Converts bytes, text such as "16GB", or None, to a number of bytes."""
    if not isinstance(value, str):
        return _whole_number(name, value or 0)
    library, size = _library.load(), c_uint64()
    if library.treadle_python_parse_size(_library.c_string(value), byref(size)):
        raise ValueError(f"{name}: {library.treadle_error().decode(errors='replace')}")
    return size.value


def worker_names(workers: str | Iterable[str] | None) -> list[str]:
    """Converts a `workers` option, which may be one name, several or None, to a list."""
    return [workers] if isinstance(workers, str) else list(workers or ())


def whole_number(name: str, value: object, highest: int) -> int:
    """Checks an option that counts something, of which there must be at least one."""
    return _whole_number(name, value, 1, highest)


def concurrency_of(options: Options, default: int) -> int:
    given = options.get("concurrency")
    return default if given is None else whole_number("concurrency", given, _CONCURRENCY_LIMIT)


def model_task(options: Options, outputs: int | None, ranks: int | None) -> _library.Task:
    """Returns a treadle_task that has the options, but no function, inputs or arguments.

    It checks only what the conversion could hide. libtreadle checks the rest at submit.
    """
    for name in options.keys() - OPTION_NAMES:
        known = ", ".join(sorted({"outputs", "ranks", *OPTION_NAMES}))
        raise TypeError(f"a task has no option {name!r}; it has {known}")
    device, cpus, time_limit = options.get("device"), options.get("cpus"), options.get("time_limit")
    if device not in _DEVICES:
        raise ValueError(f"a task's device is 'gpu' or 'cpu', not {device!r}")
    if (library := options.get("gpu_inputs")) not in _gpu_inputs.TAGS:
        raise ValueError(f"gpu_inputs is 'cupy' or 'torch', not {library!r}")
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"time_limit is a positive number of seconds, not {time_limit!r}")

    workers = [_library.c_string(name) for name in worker_names(options.get("workers"))]
    resources = [
        _library.Resource(_library.c_string(name), _whole_number(f"the amount of {name}", amount))
        for name, amount in (options.get("resources") or {}).items()
    ]
    # An actor's restarts are its constructor's retries.
    retries = "restarts" if options.get("restarts") else "retries"
    return _library.Task(
        output_count=1 if outputs is None else _whole_number("outputs", outputs, 1, _OUTPUT_LIMIT),
        workers=_library.c_array(c_char_p, workers),
        worker_count=len(workers),
        resources=_library.c_array(_library.Resource, resources),
        resource_count=len(resources),
        retries=_whole_number(retries, options.get(retries) or 0, 0, _RETRY_LIMIT),
        ranks=0 if ranks is None else whole_number("ranks", ranks, _RANK_LIMIT),
        priority=_whole_number("priority", options.get("priority") or 0, -(2**31), 2**31 - 1),
        device=_DEVICES[device],
        cpus=0 if cpus is None else _whole_number("cpus", cpus, 1, _CPU_LIMIT),
        host_memory=_size("host_memory", options.get("host_memory")),
        memory=_size("memory", options.get("memory")),
        share=options.get("share") or 0,
        time_limit_ms=max(milliseconds(time_limit), 0),  # here 0, and not FOREVER, means no limit
    )
