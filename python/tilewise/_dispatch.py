"""Whether a call runs now, or becomes a part of a Dask graph."""

import sys
from collections.abc import Callable
from typing import Any

from tilewise._types import Array


def is_lazy(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def run(operation: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of `_core`, whose arrays are among its first two arguments."""
    if "dask.array" in sys.modules and (is_lazy(arguments[0]) or is_lazy(arguments[1])):
        from tilewise._dask import lazily

        return lazily(operation.__name__, *arguments)
    return operation(*arguments)
