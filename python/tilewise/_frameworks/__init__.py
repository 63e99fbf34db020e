"""What the extension needs to know about each kind of array.

A framework's module is imported only once one of its arrays arrives. It has four functions:

describe(array, writable)
    Returns a `Description`, after converting what the library cannot read in place. It raises
    TypeError or ValueError with a message that continues "operation: argument ".
empty(like, shape, dtype)
    Returns a dense array on the device of `like`, and its address.
current_stream(gpu)
    Returns the address of the stream that orders the framework's work, or None if it shows none.
windows(images, shape, step)
    Returns the windows of `shape` (ny, nx, rows, columns), `step` (down, across) pixels apart.

NumPy's module has only `windows`, and a `describe` that returns an array for the extension to read
as a buffer.
"""

import functools
import importlib
import sys
from types import ModuleType

import numpy as np

from tilewise._frameworks._driver import find_nvrtc, synchronize
from tilewise._types import Array, DType

__all__ = ["dtype_name", "find_nvrtc", "framework_of", "synchronize"]

_framework_of_type: dict[type, ModuleType] = {}


def framework_of(array: Array) -> ModuleType:
    framework = _framework_of_type.get(type(array))
    if framework is None:
        framework = importlib.import_module(f"{__name__}._{_framework_name(array)}")
        _framework_of_type[type(array)] = framework
    return framework


def _framework_name(array: Array) -> str:
    for name, class_name in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(array, getattr(sys.modules.get(name), class_name, ())):
            return name
    return "numpy"


def dtype_name(dtype: DType) -> str:
    """NumPy's name for a type. What is no type comes back as text, for the library to refuse."""
    try:
        return _numpy_name(dtype)
    except (TypeError, ValueError, SyntaxError):
        return str(dtype)


@functools.cache
def _numpy_name(dtype: DType) -> str:
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return str(np.dtype(dtype))
