"""Knows the functions that do not write to their arguments, and so need no copies of them.

Whatever is not listed here is taken to write. That costs a copy, and is never wrong.
"""

import inspect
import sys
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

from treadle._pickling import ATOMS

# A value's limit is the most positional arguments with which it may be called. One more would be
# NumPy's `out`, say. Data have no limit, unless there is a function in them that may write.
NO_LIMIT = sys.maxsize
MAY_WRITE = -1

WRITING_KEYWORDS = frozenset(
    "out output inplace overwrite_a overwrite_b overwrite_x overwrite_input".split()
)

_ARRAY_FUNCTIONS = """
    all amax amin angle any arange argmax argmin argpartition argsort argwhere around array
    asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d bincount block
    broadcast_to clip concatenate count_nonzero cumprod cumsum diag diagonal diff digitize dot
    empty empty_like expand_dims eye fix flip full full_like histogram hstack i0 imag isclose
    iscomplex isin isneginf isposinf isreal linspace max mean median min moveaxis nanargmax
    nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar
    nonzero ones ones_like outer partition prod quantile ravel real repeat reshape roll round
    searchsorted sinc sort squeeze stack std sum swapaxes take tensordot tile trace transpose tril
    triu unique var vstack where zeros zeros_like
"""
_LINEAR_ALGEBRA = "cholesky inv lstsq norm qr solve svd"
_TRANSFORMS = "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn"

_FUNCTIONS = {
    "builtins": "abs bool complex dict float int len list max min set slice sum tuple",
    "operator": """
        abs add and_ eq floordiv ge getitem gt invert le lshift lt matmul mod mul ne neg or_ pos pow
        rshift sub truediv xor
    """,
    "numpy": _ARRAY_FUNCTIONS,
    "numpy.fft": _TRANSFORMS,
    "numpy.linalg": _LINEAR_ALGEBRA,
    "cupy": _ARRAY_FUNCTIONS,
    "cupy.fft": _TRANSFORMS,
    "cupy.linalg": _LINEAR_ALGEBRA,
    "numpy.lib.stride_tricks": "sliding_window_view",
    "dask._expr": "ProhibitReuse._identity",
    "dask._task_spec": "_identity_cast Dict.constructor NestedContainer.to_container identity",
    "dask.array._shuffle": "_getitem concatenate_arrays",
    "dask.array.chunk": """
        arange argmax argmin argtopk argtopk_aggregate argtopk_preprocess astype coarsen getitem
        linspace nanargmax nanargmin slice_with_int_dask_array slice_with_int_dask_array_aggregate
        topk topk_aggregate trim view
    """,
    "dask.array.core": """
        _concatenate2 _enforce_dtype _vindex_merge _vindex_slice_and_transpose concatenate3
        concatenate_axes concatenate_shaped dotmany finalize getter getter_inline getter_nofancy
        _get_chunk_shape
    """,
    "dask.array.einsumfuncs": "chunk_einsum",
    "dask.array.linalg": """
        _cholesky _cholesky_lower _conj_transpose _cumsum_part _reverse
        _solve_triangular_lower _wrapped_qr
    """,
    "dask.array.overlap": "_trim",
    "dask.array.random": "_apply_random _apply_random_func",
    "dask.array.reductions": """
        _cumprod_merge _cumsum_merge _nanargmax _nanargmin _nanmax_skip _nanmin_skip
        _prefixscan_combine _prefixscan_first _sqrt arg_agg arg_chunk arg_combine chunk_max
        chunk_min mean_agg mean_chunk mean_combine moment_agg moment_chunk moment_combine
        nanarg_agg nannumel numel
    """,
    "dask.array.routines": """
        _bincount_agg _block_hist _chunk_sum _isin_kernel _matmul _searchsorted_block _tensordot
        _unique_internal
    """,
    "dask.array.slicing": "getitem_variadic",
    "dask.array.utils": "solve_triangular_safe svd_flip",
    "dask.array.wrap": "_broadcast_trick_inner",
    "treadle._dask.steps": "exhausted",
}
_METHODS = frozenset({"astype", "conj", "copy", "ravel", "reshape", "squeeze", "transpose"})

_INERT = ATOMS | {slice, range, type(...)}
_CONTAINERS = frozenset({tuple, list, set, frozenset})
_DEPTH_LIMIT = 8


def _asks_to_write(keywords: Mapping[Any, object]) -> bool:
    given = (keywords[name] for name in WRITING_KEYWORDS.intersection(keywords))
    return any(value is not None and value is not False for value in given)


def _limit_by_signature(function: Any) -> int:
    if type(function).__name__ == "ufunc":
        return int(function.nin)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # one in C, of which none has `out` before its third
        return 2
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return next((at for at, name in enumerate(names) if name in WRITING_KEYWORDS), NO_LIMIT)


@cache
def _listed_in(module: str) -> dict[int, object]:
    """By id, since a user's wrapper may have taken a function's name."""
    listed = {}
    for name in _FUNCTIONS[module].split():
        function: Any = sys.modules[module]
        for part in name.split("."):
            function = getattr(function, part, None)
        if type(function).__name__ == "curry":
            function = function.func
        listed[id(function)] = function
    return listed


_limits: dict[int, int] = {}  # of the listed functions that have been met, by id


def _limit_of_function(function: Any) -> int:
    if id(function) not in _limits:
        if not any(id(function) in _listed_in(name) for name in _FUNCTIONS if name in sys.modules):
            return MAY_WRITE
        _limits[id(function)] = _limit_by_signature(function)
    return _limits[id(function)]


def _limit_of_data(items: Iterable[object], depth: int) -> int:
    for item in items:
        if type(item) not in _INERT and limit_of(item, depth + 1) < 0:
            return MAY_WRITE
    return NO_LIMIT


def _limit_of_partial(value: Any, depth: int) -> int:
    keywords = value.keywords or {}
    if _limit_of_data(value.args, depth) < 0 or _asks_to_write(keywords):
        return MAY_WRITE
    functions = value.func, *keywords.values()  # a wrapper passes its arguments on
    return min(limit_of(function, depth + 1) for function in functions) - len(value.args)


def _limit_of_librarys(value: Any) -> int:
    """Of an object whose type is NumPy's or CuPy's."""
    kind = type(value)
    if kind.__name__ == "ufunc":
        # A generalised one, such as Numba makes, is handed the arrays themselves.
        is_elementwise = getattr(value, "signature", None) is None
        return value.nin if is_elementwise or value.__name__ == "matmul" else MAY_WRITE
    if callable(value):
        return _limit_of_function(value)
    return MAY_WRITE if getattr(getattr(value, "dtype", None), "hasobject", False) else NO_LIMIT


def _is_librarys(kind: type) -> bool:
    module = str(kind.__module__)
    return module in ("numpy", "cupy") or module.startswith(("numpy.", "cupy."))


def limit_of(value: Any, depth: int = 0) -> int:
    """Negative if calling it, or a function in it, may write to an argument."""
    kind = type(value)
    if kind in _INERT:
        return NO_LIMIT
    if depth > _DEPTH_LIMIT:
        return MAY_WRITE
    if kind in _CONTAINERS:
        return _limit_of_data(value, depth)
    if kind is dict:
        return MAY_WRITE if _asks_to_write(value) else _limit_of_data(value.values(), depth)
    if kind is partial:
        return _limit_of_partial(value, depth)
    if _is_librarys(kind):
        return _limit_of_librarys(value)
    if isinstance(value, type) and _is_librarys(value):  # a scalar's type, or a generator's
        return NO_LIMIT

    match str(kind.__module__).removeprefix("cy"), kind.__name__:
        case "toolz.functoolz", "curry":
            return _limit_of_partial(value, depth)
        case "toolz.functoolz", "Compose":
            is_safe = all(limit_of(later, depth + 1) >= 1 for later in value.funcs)
            return limit_of(value.first, depth + 1) if is_safe else MAY_WRITE
        case "dask.utils", "methodcaller":
            return 2 if value.method in _METHODS else MAY_WRITE
    return _limit_of_function(value) if callable(value) else MAY_WRITE
