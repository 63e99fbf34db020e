"""Whether a call runs now, as an operator of PyTorch or JAX, or in a Dask graph; and its labels."""

import functools
import importlib
import sys
from typing import Any

from tilewise import _core
from tilewise._frameworks import framework_of
from tilewise._frameworks._shared import NeedsOperator
from tilewise._types import Array

_not_of_jax: set[type] = set()


def is_lazy(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_labelled(array: Array) -> bool:
    return isinstance(array, getattr(sys.modules.get("xarray"), "DataArray", ()))


def is_compiled(arguments: tuple[Any, ...]) -> bool:
    """Whether TorchDynamo is tracing a call on tensors. It cannot look into the extension."""
    torch: Any = sys.modules.get("torch")
    has_operators = hasattr(getattr(torch, "library", None), "register_vmap")  # From 2.5 on.
    is_traced = has_operators and torch.compiler.is_dynamo_compiling()
    return bool(is_traced) and any(map(torch.is_tensor, arguments))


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
    if type(arguments[0]) not in _not_of_jax and _suits_xla(operation, arguments):
        return _operators_of("jax").call_operator(operation, arguments)
    try:
        return _core.run(operation, arguments)
    except NeedsOperator as needed:
        framework = needed.framework
    return _operators_of(framework).call_operator(operation, arguments)


def _run_compiled(operation: str, *arguments: Any) -> Any:
    if not is_compiled(arguments):
        return sys.modules["torch"].compiler.disable(run)(operation, *arguments)
    from tilewise._frameworks._torch_operators import call_operator

    return call_operator(operation, arguments)


# TorchDynamo traces that in the place of `run`. So a plain call need not ask whether it is being
# traced, which would add a tenth to its time.
vars(run)["_torchdynamo_inline"] = _run_compiled


def _suits_xla(operation: str, arguments: tuple[Any, ...]) -> bool:
    """A plain call on JAX's GPU arrays would have to wait for them, and for its result."""
    kind = type(arguments[0])
    if kind.__name__ != "ArrayImpl":  # A tracer has another type.
        _not_of_jax.add(kind)
        return False
    if not framework_of(arguments[0]).is_on_one_gpu(arguments[0]):
        return False
    inputs = arguments[1 : len(_core.signatures[operation].inputs)]
    return not any(
        hasattr(each, "__cuda_array_interface__") for each in inputs if type(each) is not kind
    )


@functools.cache
def _operators_of(framework: str) -> Any:
    return importlib.import_module(f"tilewise._frameworks._{framework}_operators")
