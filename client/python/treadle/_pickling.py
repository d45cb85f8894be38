"""cloudpickle, but with the names of source files kept, so that remote tracebacks can show them."""

import io
import pickle
from collections.abc import Callable
from types import CodeType
from typing import Any

import cloudpickle

PROTOCOL = 5

# The types that plain pickle is right for, and many times faster to start on.
ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})

# What pickle, and objects that refuse it, raise.
ERRORS = pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError


def _make_code(make: Callable[..., CodeType], fields: tuple[object, ...], file: str) -> CodeType:
    return make(*fields).replace(co_filename=file)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if type(value) is CodeType:
            return _make_code, (*self.dispatch_table[CodeType](value), value.co_filename)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    Pickler(file, PROTOCOL).dump(value)
    return file.getvalue()


def refusal(subject: str, error: Exception) -> TypeError:
    return TypeError(f"{subject} cannot be pickled: {error}")
