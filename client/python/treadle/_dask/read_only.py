"""Lists the functions that do not write to their arguments, and so need no copies of them.

Many of them do write if they are given one argument more, as np.add(x, y, out) does. So a function
has an *argument limit*: the most positional arguments with which it is known not to write. A value
that is not a function has no limit, unless it contains a function that may write.

Any function that is not listed here is assumed to write. That costs a copy, but is never wrong.
"""

import inspect
import sys
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

from treadle._pickling import ATOMS

NO_LIMIT = sys.maxsize
MAY_WRITE = -1  # any negative limit means this

# The limit of a function whose signature is not known. No listed one has `out` before third place.
_LIMIT_WITHOUT_SIGNATURE = 2

# The parameters by which a caller asks a function to write to an argument.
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

# The names of the functions, by module.
_READ_ONLY_FUNCTIONS = {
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
# The methods of arrays that Dask calls through its methodcaller.
_READ_ONLY_METHODS = frozenset(
    {"astype", "conj", "copy", "ravel", "reshape", "squeeze", "transpose"}
)

_LEAF_TYPES = ATOMS | {slice, range, type(...)}
_CONTAINERS = frozenset({tuple, list, set, frozenset})
_DEPTH_LIMIT = 8  # a value that is nested more deeply is assumed to write


def _asks_to_write(keywords: Mapping[Any, object]) -> bool:
    given = (keywords[name] for name in WRITING_KEYWORDS.intersection(keywords))
    return any(value is not None and value is not False for value in given)


def _limit_by_signature(function: Any) -> int:
    """Returns how many positional parameters a listed function has before one such as `out`."""
    if type(function).__name__ == "ufunc":
        return int(function.nin)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # the function is written in C
        return _LIMIT_WITHOUT_SIGNATURE
    for position, parameter in enumerate(parameters):
        if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if parameter.name in WRITING_KEYWORDS:
            return position
    return NO_LIMIT


@cache
def _listed_functions(module: str) -> dict[int, object]:
    """Returns the listed functions of an imported module, by id.

    They are not recognised by name, because a user's wrapper may have taken a function's name.
    """
    listed = {}
    for name in _READ_ONLY_FUNCTIONS[module].split():
        function: Any = sys.modules[module]
        for part in name.split("."):
            function = getattr(function, part, None)
        if type(function).__name__ == "curry":
            function = function.func
        listed[id(function)] = function
    return listed


_limits: dict[int, int] = {}  # the limits of the listed functions that have been seen, by id


def _limit_of_function(function: Any) -> int:
    if id(function) not in _limits:
        imported = (module for module in _READ_ONLY_FUNCTIONS if module in sys.modules)
        if not any(id(function) in _listed_functions(module) for module in imported):
            return MAY_WRITE
        _limits[id(function)] = _limit_by_signature(function)
    return _limits[id(function)]


def _limit_of_data(items: Iterable[object], depth: int) -> int:
    """Returns the limit of a container, which matters only if an item is a function."""
    for item in items:
        if type(item) not in _LEAF_TYPES and argument_limit(item, depth + 1) < 0:
            return MAY_WRITE
    return NO_LIMIT


def _limit_of_partial(value: Any, depth: int) -> int:
    """Returns the limit of a functools.partial or a toolz.curry."""
    keywords = value.keywords or {}
    if _limit_of_data(value.args, depth) < 0 or _asks_to_write(keywords):
        return MAY_WRITE
    # A function that is given by keyword may be called with the same arguments as `func` is.
    functions = value.func, *keywords.values()
    return min(argument_limit(function, depth + 1) for function in functions) - len(value.args)


def _limit_of_array_object(value: Any) -> int:
    """Returns the limit of an object whose type belongs to NumPy or CuPy."""
    cls = type(value)
    if cls.__name__ == "ufunc":
        # A generalised ufunc, such as Numba can make, gets the arrays themselves and could write.
        is_elementwise = getattr(value, "signature", None) is None
        return value.nin if is_elementwise or value.__name__ == "matmul" else MAY_WRITE
    if callable(value):
        return _limit_of_function(value)
    may_contain_functions = getattr(getattr(value, "dtype", None), "hasobject", False)
    return MAY_WRITE if may_contain_functions else NO_LIMIT


def _is_array_library_type(cls: type) -> bool:
    module = str(cls.__module__)
    return module in ("numpy", "cupy") or module.startswith(("numpy.", "cupy."))


def argument_limit(value: Any, depth: int = 0) -> int:
    """Returns a value's argument limit, which is negative if it may write in any call."""
    cls = type(value)
    if cls in _LEAF_TYPES:
        return NO_LIMIT
    if depth > _DEPTH_LIMIT:
        return MAY_WRITE
    if cls in _CONTAINERS:
        return _limit_of_data(value, depth)
    if cls is dict:
        return MAY_WRITE if _asks_to_write(value) else _limit_of_data(value.values(), depth)
    if cls is partial:
        return _limit_of_partial(value, depth)
    if _is_array_library_type(cls):
        return _limit_of_array_object(value)
    if isinstance(value, type) and _is_array_library_type(value):
        return NO_LIMIT  # it is the class of a scalar, or of a random generator

    module = str(cls.__module__).removeprefix("cy")  # cytoolz has the same classes as toolz
    match module, cls.__name__:
        case "toolz.functoolz", "curry":
            return _limit_of_partial(value, depth)
        case "toolz.functoolz", "Compose":
            # Each function after the first is called with one argument.
            if all(argument_limit(later, depth + 1) >= 1 for later in value.funcs):
                return argument_limit(value.first, depth + 1)
            return MAY_WRITE
        case "dask.utils", "methodcaller":
            return _LIMIT_WITHOUT_SIGNATURE if value.method in _READ_ONLY_METHODS else MAY_WRITE
    return _limit_of_function(value) if callable(value) else MAY_WRITE
