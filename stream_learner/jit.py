"""The numba decorators and low-level helpers that all kernels use."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast, overload

import numba
import numpy as np

from stream_learner.jit_cache import KernelCache
from stream_learner.jit_compilers import InlineCompiler, KernelCompiler

WORD_BITS = 64
_CACHE_LINE_BYTES = 64
_NUMBA_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_ENTRY_POINTS: dict[Any, Callable[..., Any]] = {}


@overload
def compile_kernel[Function](function: Function, *, allocates: bool = ..., nogil: bool = ...) -> Function: ...
@overload
def compile_kernel[Function](
    *, allocates: bool = ..., nogil: bool = ...
) -> Callable[[Function], Function]: ...
def compile_kernel(function: Any = None, *, allocates: bool = True, nogil: bool = False) -> Any:
    """Compile `function` on first use, and cache it on disk. Fast-math is off, for reproducible results.

    `allocates=False` is for a kernel that creates no array. It disables reference counting, which halves
    the cost of a call. `nogil=True` releases the GIL while the kernel runs.
    """
    if function is None:
        return functools.partial(compile_kernel, allocates=allocates, nogil=nogil)
    kernel = numba.njit(**_NUMBA_OPTIONS, _nrt=allocates, nogil=nogil, pipeline_class=KernelCompiler)(
        function
    )
    with contextlib.suppress(RuntimeError):  # no cache directory is writable, so each process compiles
        kernel._cache = KernelCache(function)
    return kernel


def inline_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into the kernels that call it. Called from Python, it runs uncompiled."""
    options = _NUMBA_OPTIONS | {"_nrt": False, "forceinline": True, "pipeline_class": InlineCompiler}
    return cast(Function, numba.extending.register_jitable(**options)(function))


def get_entry_point(kernel: Any, *example_arguments: Any) -> Callable[..., Any]:
    """Return the compiled function of `kernel`, which skips numba's dispatch and type checks.

    Every call must match the types of the first `example_arguments`, which are values or numba types.
    """
    if kernel not in _ENTRY_POINTS:
        argument_types = tuple(
            argument if isinstance(argument, numba.types.Type) else numba.typeof(argument)
            for argument in example_arguments
        )
        _ENTRY_POINTS[kernel] = kernel.compile(argument_types)
    return _ENTRY_POINTS[kernel]


def copy_aligned(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` that starts at a cache line, so that no SIMD load spans two lines."""
    buffer = np.empty(values.nbytes + _CACHE_LINE_BYTES, np.uint8)
    aligned = buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :][: values.nbytes].view(values.dtype)
    aligned[:] = values
    return aligned


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def popcount(typing_context: Any, word: Any) -> Any:
    """Count the set bits of `word` with one instruction. Only kernels can call this."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])
