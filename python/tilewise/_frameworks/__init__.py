"""What the extension needs to know about each kind of array.

A framework's module is imported only once one of its arrays arrives. It has five functions:

refuse_loss(array)
    Raises like `describe` if the array carries a mask, a gradient, a tangent or a trace. It is for
    places where no operator can take the array.
describe(array, writable)
    Returns a `Description`, after converting what the library cannot read in place. It raises
    TypeError or ValueError with a message that continues "operation: argument ", and NeedsOperator
    if the framework must see the call.
empty(like, shape, dtype)
    Returns a dense array on the device of `like`, and its address.
current_stream(gpu)
    Returns the address of the stream that orders the framework's work, or None if it shows none.
windows(images, shape, step)
    Returns the windows of `shape` (ny, nx, rows, columns), `step` (down, across) pixels apart.

NumPy's module has only `refuse_loss`, `windows`, and a `describe` that returns an array for the
extension to read as a buffer.
"""

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from tilewise._frameworks._driver import find_nvrtc, synchronize
from tilewise._frameworks._shared import is_instance
from tilewise._types import Array, DType

__all__ = [
    "check_version",
    "dtype_name",
    "find_nvrtc",
    "framework_of",
    "naming",
    "refuse_loss",
    "synchronize",
]

# The classes of each framework's arrays, and its oldest version that works.
_FRAMEWORKS = {
    "torch": (("torch.Tensor", "torch.fx.Proxy"), (2, 1)),
    "cupy": (("cupy.ndarray",), (13,)),
    "jax": (("jax.Array",), (0, 6, 2)),
}

_framework_of_type: dict[type, ModuleType] = {}


def framework_of(array: Array) -> ModuleType:
    framework = _framework_of_type.get(type(array))
    if framework is None:
        framework = importlib.import_module(f"{__name__}._{_framework_name(array)}")
        _framework_of_type[type(array)] = framework
    return framework


def refuse_loss(operation: str, argument: str, array: Array) -> None:
    """For an array that is converted before the extension can see what it carries."""
    with naming(operation, argument):
        framework_of(array).refuse_loss(array)


@contextlib.contextmanager
def naming(operation: str, argument: str) -> Iterator[None]:
    """Complete the messages of the frameworks' modules."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operation}: {argument} {error}") from error


def _framework_name(array: Array) -> str:
    for name, (classes, oldest) in _FRAMEWORKS.items():
        if any(is_instance(array, path) for path in classes):
            check_version(name, oldest)
            return name
    return "numpy"


def check_version(name: str, oldest: tuple[int, ...], purpose: str = "") -> None:
    version = str(sys.modules[name].__version__)
    if tuple(map(int, re.findall(r"\d+", version))) < oldest:
        raise RuntimeError(
            f"tilewise needs {name} {'.'.join(map(str, oldest))} or later{purpose}, and this is "
            f"{version}; upgrade it, or pass NumPy arrays"
        )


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
