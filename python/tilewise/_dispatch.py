"""Whether a call runs now or becomes a part of a Dask graph, and whether it has labels."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

from tilewise import _core
from tilewise._types import Array


def is_lazy(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_labelled(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("xarray"), "DataArray", ()))


def run(operation: str, *arguments: Any) -> Any:
    """As `_core.run`, for any arrays."""
    if "dask.array" in sys.modules or "xarray" in sys.modules:
        inputs = arguments[: len(_core.signatures[operation].inputs)]
        if any(map(is_labelled, inputs)):
            from tilewise._xarray import with_labels

            return with_labels(operation, arguments, functools.partial(run, operation))
        if any(map(is_lazy, inputs)):
            from tilewise._dask import lazily

            return lazily(operation, arguments, functools.partial(run, operation))
    return _core.run(operation, arguments)


@contextlib.contextmanager
def naming(operation: str, argument: str) -> Iterator[None]:
    """Complete the messages of `_frameworks`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operation}: {argument} {error}") from error
