"""Compilation of the decoders' inner loops. Importing Numba and loading its cache take about 0.3 s."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: object) -> Callable[[Function], Function]:
    """Numba keeps the machine code beside the source, or else in the user's cache folder."""

    def decorate(function: Function) -> Function:
        jit = cast(Any, numba).njit
        try:
            return cast(Function, jit(function, nogil=True, cache=True, **options))
        except RuntimeError:  # Neither place can be written, so every process compiles for itself.
            return cast(Function, jit(function, nogil=True, **options))

    return decorate
