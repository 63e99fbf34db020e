"""A public function's call as one of an operator. TorchDynamo traces all that is here."""

import operator
from typing import Any

import numpy as np
import torch

from tilewise import _core, _derivatives
from tilewise._derivatives import RECORDS, Call
from tilewise._frameworks import _numpy, _torch_library, dtype_name, naming
from tilewise._types import Array

_TENSORS = (torch.Tensor, torch.fx.Proxy)


def call_operator(operation: str, arguments: tuple[Any, ...]) -> Any:
    """As `_core.run`."""
    record = RECORDS[operation]
    count = len(record.inputs)
    first_keyword = count + len(record.options)
    keywords = dict(zip(record.keywords, arguments[first_keyword:], strict=True))
    tensors = [
        None if given is None and each.is_optional else _as_tensor(operation, each.name, given)
        for each, given in zip(record.inputs, arguments[:count], strict=True)
    ]
    first: Any = tensors[0]
    out, device, dtype = keywords.get("out"), keywords.get("device"), keywords.get("dtype")
    if out is not None and not isinstance(out, _TENSORS):
        raise TypeError(f"{operation}: out must be a tensor, to take a gradient or be traced")
    if out is not None and dtype is None:
        dtype = out.dtype
    try:
        given_options = zip(record.options, arguments[count:first_keyword], strict=True)
        call = Call(
            operation,
            tuple([_derivatives.plain_option(operation, *each, _whole) for each in given_options]),
            _derivatives.from_end(keywords.get("channel_axis"), first.ndim),
            None if dtype is None else _type_name(dtype),
            None if device is None else str(device),
        )
    except (TypeError, ValueError):  # The library has the words for it.
        outlines = [None if each is None else (each.shape, each.dtype) for each in tensors]
        _core.shapes(operation, (*outlines, *arguments[count:]))
        raise
    results = _torch_library.run(call, tensors)
    if out is not None:
        if isinstance(out, torch.Tensor) and (out.shape, out.dtype) != (
            results.shape,
            results.dtype,
        ):
            raise ValueError(
                f"{operation}: out is {out.dtype} of shape {tuple(out.shape)}; "
                f"the result is {results.dtype} of shape {tuple(results.shape)}"
            )
        return out.copy_(results)
    if len(record.results) == 1:
        return results
    results = [results[i] for i in range(len(record.results))]
    if _derivatives.has_lattice(operation):
        shapes = [None if each is None else [int(side) for side in each.shape] for each in tensors]
        results.append(_lattice(operation, call.options, call.channel_axis, shapes))
    return tuple(results)


def windows(images: torch.Tensor, size: Any, step: Any) -> torch.Tensor:
    option = RECORDS["windows"].options[0]
    size = _derivatives.plain_option("windows", option, size, _whole)
    step = size if step is None else _derivatives.plain_option("windows", option, step, _whole)
    return images.unfold(-2, size[0], step[0]).unfold(-2, size[1], step[1])


def _lattice(operation: str, options: tuple[Any, ...], channel_axis: Any, shapes: Any) -> Any:
    return _derivatives.lattice_of(Call(operation, options, channel_axis), shapes)


def _type_name(dtype: Any) -> str:
    return dtype_name(dtype)


# What `torch.compiler.assume_constant_result` does, without the second that its import takes.
for _function in (_lattice, _type_name):
    vars(_function)["_dynamo_marked_constant"] = True


def _whole(number: Any) -> Any:
    return number if isinstance(number, (int, torch.SymInt)) else operator.index(number)


def _as_tensor(operation: str, name: str, value: Array) -> Any:
    if isinstance(value, _TENSORS):
        return value
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(value if isinstance(value, np.ndarray) else np.asarray(value))
    with naming(operation, name):
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return torch.from_dlpack(value)
        return torch.from_numpy(np.array(_numpy.describe(value, False), order="C"))
