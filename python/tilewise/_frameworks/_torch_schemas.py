"""Between a Call and the arguments of its operator in `torch.ops.tilewise`.

Those are the record's inputs and options, and then `dtype`, `device` and `channel_axis` where the
operation has them. With `refuses_ambiguity`, `channel_axis` was not given.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilewise._derivatives import RECORDS, Call, flat_option, from_end, nested_option
from tilewise._frameworks import dtype_name
from tilewise._types import Array

_TYPES = {
    "flag": "bool",
    "number": "float",
    "size": "SymInt[2]",
    "per_axis": "float[]",
    "word": "str",
    "lattice": "float[]",
}


class _Parameter(NamedTuple):
    type: str
    name: str
    default: Any  # It is ... if there is none.

    def __str__(self) -> str:
        default = list(self.default) if isinstance(self.default, tuple) else self.default
        return f"{self.type} {self.name}" + ("" if default is ... else f"={default!r}")


@functools.cache
def _parameters(operation: str) -> list[_Parameter]:
    record, found = RECORDS[operation], []
    for each in record.options:
        kind = _TYPES[each.type] + "?" * (not each.is_required and each.fallback is None)
        found.append(_Parameter(kind, each.name, ... if each.is_required else each.fallback))
    if "dtype" in record.keywords:
        found.append(_Parameter("ScalarType?", "dtype", None))
    found.append(_Parameter("str?", "device", None))
    if "channel_axis" in record.keywords:
        found.append(_Parameter("int?", "channel_axis", None))
        found.append(_Parameter("bool", "refuses_ambiguity", False))
    return found


def schema(family: Call) -> str:
    record = RECORDS[family.name]
    tensors = [f"Tensor{'?' * each.is_optional} {each.name}" for each in record.inputs]
    parameters = ", ".join([*tensors, *map(str, _parameters(family.operation))])
    return f"{family.name}({parameters}) -> ({', '.join(['Tensor'] * len(record.results))})"


def flat_arguments(call: Call) -> list[Any]:
    """Those after the tensors."""
    record = RECORDS[call.operation]
    flat = [flat_option(*each) for each in zip(record.options, call.options, strict=True)]
    if "dtype" in record.keywords:
        flat.append(None if call.dtype is None else getattr(torch, call.dtype, call.dtype))
    flat.append(call.device)
    if "channel_axis" in record.keywords:
        flat += [None, True] if call.channel_axis is ... else [call.channel_axis, False]
    return flat


def split(family: Call, arguments: Sequence[Any]) -> tuple[Call, Sequence[Array]]:
    """The reverse, with the tensors. The dispatcher drops last arguments that are the defaults."""
    record, parameters = RECORDS[family.name], _parameters(family.operation)
    count = len(record.inputs)
    values = [*arguments[count:], *[each.default for each in parameters[len(arguments) - count :]]]
    options = map(nested_option, record.options, values)
    named = {each.name: value for each, value in zip(parameters, values, strict=True)}
    axis = ... if named.get("refuses_ambiguity") else named.get("channel_axis")
    if not family.kind:
        axis = from_end(axis, arguments[0].ndim)
    dtype = None if named.get("dtype") is None else dtype_name(named["dtype"])
    call = Call(
        family.operation, tuple(options), axis, dtype, named["device"], family.kind, family.by
    )
    return call, arguments[:count]
