"""Numba compilation, with a cache on disk that never serves stale code and never stops a run."""

import gc
import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import carray, njit, types
from numba.extending import intrinsic, is_jitted, overload

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

_OWN_IMPORT = re.compile(rb"^from (mg_\w+\.[\w.]+) import", re.MULTILINE)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Return `njit` with these options, caching on disk and releasing the GIL."""
    options = {"nogil": True, **options}

    def decorate(function: Function) -> Any:
        # Numba watches only a kernel's own file, though its callees are compiled into it. It names
        # the cache after the kernel, so this name makes an upgrade of a callee count too.
        function.__qualname__ += f"_{_digest(function.__module__)}"
        try:
            kernel: Any = njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the install nor the user's cache folder is writable.
            return njit(**options)(function)
        if not is_jitted(kernel):
            return _interpreted(function)
        kernel.compile = partial(_compile, kernel.compile)  # type: ignore[method-assign]
        return kernel

    return decorate


def borrowed(value: Value) -> Value:
    """Return a kernel's argument, an array or a named tuple of them, without reference counts.

    Each slice or call counts a reference atomically, which can cost more than a small job. The
    caller keeps the arrays alive, so the kernel must not return or store what it borrowed.
    """
    return value


@overload(borrowed, jit_options={"forceinline": True}, strict=False)
def _borrowed(value: Any) -> Any:
    if isinstance(value, types.Array) and value.layout == "C":
        return lambda value: carray(_pointer(value.ctypes), value.shape)  # type: ignore[call-arg]
    if isinstance(value, types.BaseNamedTuple):
        rebuild = value.instance_class  # type: ignore[attr-defined]
        return lambda value: rebuild(*borrowed(value[:]))
    if isinstance(value, types.BaseTuple) and len(value):
        return lambda value: (borrowed(value[0]),) + borrowed(value[1:])  # noqa: RUF005
    return lambda value: value


@intrinsic
def _pointer(_: Any, data: Any) -> Any:
    """Return `array.ctypes` as the typed pointer that `carray` takes."""
    pointer = types.CPointer(data.dtype)
    return pointer(pointer), lambda context, builder, signature, arguments: arguments[0]


def _compile(compile: Callable[[Any], Any], signature: Any) -> Any:
    """Compile even if the disk is full. Numba has kept the code by the time that saving fails."""
    # Compiling makes millions of objects, and collecting them on the way takes a tenth longer.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return compile(signature)
    except OSError:
        return compile(signature)
    finally:
        if collecting:
            gc.enable()


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give a kernel Numba's arithmetic under `NUMBA_DISABLE_JIT`: in 64 bits, with no warnings."""

    def widened(value: Any) -> Any:
        read_only = isinstance(value, np.ndarray) and not value.flags.writeable
        return value.astype(np.int64) if read_only and value.dtype.char in "bhi" else value

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*map(widened, arguments), **keywords)

    return call


@cache
def _digest(module: str) -> str:
    """Return a digest of a module's source, and of all that it imports from this library."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = "".join(_digest(name.decode()) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:12]
