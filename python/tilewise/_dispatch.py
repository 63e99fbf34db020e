"""Whether a call runs now, as an operator of PyTorch or JAX, or in a Dask graph; and its labels."""

import functools
import importlib
import sys
from typing import Any

from tilewise import _core
from tilewise._frameworks import framework_of, naming
from tilewise._frameworks._shared import NeedsOperator
from tilewise._types import Array

__all__ = ["is_compiled", "is_labelled", "is_lazy", "naming", "run"]


def is_lazy(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_labelled(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("xarray"), "DataArray", ()))


def is_compiled(arguments: tuple[Any, ...]) -> bool:
    """Whether TorchDynamo is tracing a call on tensors. It cannot look into the extension."""
    torch: Any = sys.modules.get("torch")
    try:
        return bool(torch.compiler.is_dynamo_compiling()) and any(map(torch.is_tensor, arguments))
    except AttributeError:  # PyTorch is absent, old, or still being imported.
        return False


def run(operation: str, *arguments: Any) -> Any:
    """As `_core.run`, for any arrays."""
    if "torch" in sys.modules and is_compiled(arguments):
        from tilewise._frameworks._torch_operators import call_operator

        return call_operator(operation, arguments)
    if "jax" in sys.modules and _suits_xla(operation, arguments):
        return _run_operator("jax", operation, arguments)
    if "dask.array" in sys.modules or "xarray" in sys.modules:
        inputs = arguments[: len(_core.signatures[operation].inputs)]
        if any(map(is_labelled, inputs)):
            from tilewise._xarray import with_labels

            return with_labels(operation, arguments, functools.partial(run, operation))
        if any(map(is_lazy, inputs)):
            from tilewise._dask import lazily

            return lazily(operation, arguments, functools.partial(run, operation))
    try:
        return _core.run(operation, arguments)
    except NeedsOperator as needed:
        framework = needed.framework
    return _run_operator(framework, operation, arguments)


def _suits_xla(operation: str, arguments: tuple[Any, ...]) -> bool:
    """A plain call on JAX's GPU arrays would have to wait for them, and for its result."""
    kind = type(arguments[0])
    if kind.__name__ != "ArrayImpl" or not framework_of(arguments[0]).is_on_one_gpu(arguments[0]):
        return False
    inputs = arguments[1 : len(_core.signatures[operation].inputs)]
    return not any(
        hasattr(each, "__cuda_array_interface__") for each in inputs if type(each) is not kind
    )


def _run_operator(framework: str, operation: str, arguments: tuple[Any, ...]) -> Any:
    return _operators_of(framework).call_operator(operation, arguments)


@functools.cache
def _operators_of(framework: str) -> Any:
    return importlib.import_module(f"tilewise._frameworks._{framework}_operators")
