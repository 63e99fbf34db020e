"""The rules for differentiating and for batching a call, once for PyTorch and JAX.

An operation and its derivatives in adjoint.hpp are one family of operators, and the derivative of
each is another of them. All take the operation's inputs. An adjoint takes the gradient before
those, and a tangent the change after them.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tilewise import _core
from tilewise._frameworks import dtype_name, refuse_loss
from tilewise._types import Array

RECORDS = _core.signatures | _core.derivatives()

# By operation, kind and input, the name of each operator.
NAMES = {
    (operation, kind, by): name
    for operation, record in _core.signatures.items()
    for by, each in enumerate(record.inputs)
    for kind in ("adjoint", "tangent")
    if (name := f"{operation}_{each.name}_{kind}") in RECORDS
} | {(operation, "", 0): operation for operation in _core.signatures}

# The types that a gradient can have without being converted.
_REAL = ("float16", "bfloat16", "float32", "float64")


class Call(NamedTuple):
    """An operator, with all its arguments but the arrays."""

    operation: str
    options: tuple[Any, ...]
    channel_axis: Any = None  # Counted from the end. It is ... where the caller gave none.
    dtype: str | None = None
    device: str | None = None
    kind: str = ""  # Or "adjoint" or "tangent".
    by: int = 0  # The input that one of those two is for.

    @property
    def name(self) -> str:
        return NAMES[self.operation, self.kind, self.by]

    def arguments(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """For `_core.run` and `_core.shapes`."""
        given = {"channel_axis": self.channel_axis, "dtype": self.dtype, "device": self.device}
        return (*inputs, *self.options, *map(given.get, RECORDS[self.operation].keywords))


class Framework(Protocol):
    def run(self, call: Call, arrays: Sequence[Array]) -> Sequence[Array]: ...

    def outline(self, shape: Sequence[Any], like: Array) -> Array:
        """An empty array whose axes after the first have this shape."""


def _pair(value: Any) -> Any:
    if isinstance(value, (int, float)):  # TorchDynamo cannot ask a symbol for its axes.
        return value, value
    return value if isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0 else (value, value)


def _real(operation: str, option: Any, number: Any) -> float:
    if not isinstance(number, (int, float)):
        if isinstance(number, (str, bytes, complex, np.complexfloating)):
            raise TypeError
        refuse_loss(operation, option.name, number)
    return float(number)


def plain_option(operation: str, option: Any, value: Any, whole: Any = operator.index) -> Any:
    """As Python's own types, which can be hashed. `whole` converts a number of pixels.

    It leaves the words of an error to the library.
    """
    if option.type == "word" and isinstance(value, str):
        return str(value)
    if value is None and not option.is_required and option.fallback is None:
        return None
    if option.type == "number":
        return _real(operation, option, value)
    if option.type == "flag" and value in (False, True):
        return bool(value)
    if option.type == "lattice":
        return value
    rows, columns = _pair(value)
    if option.type == "size":
        return whole(rows), whole(columns)
    if option.type == "per_axis":
        return _real(operation, option, rows), _real(operation, option, columns)
    raise TypeError


def flat_option(option: Any, value: Any) -> Any:
    """A lattice is two numbers and then pairs, and the frameworks pass only flat lists."""
    if option.type != "lattice" or value is None:
        return value
    return (*value[:2], *[side for pair in value[2:] for side in pair])


def nested_option(option: Any, value: Any) -> Any:
    if option.type != "lattice" or value is None:
        return value
    sides = list(map(int, value[2:]))
    return (*value[:2], *zip(sides[::2], sides[1::2], strict=True))


def from_end(channel_axis: Any, axes: int) -> Any:
    """So that it stays right when batch axes are added."""
    if channel_axis is None or channel_axis is ...:
        return channel_axis
    axis = operator.index(channel_axis)
    return axis - axes if 0 <= axis < axes else axis


def has_lattice(operation: str) -> bool:
    """Whether its results end with a lattice, which is no array."""
    return any(each.role == "field" for each in RECORDS[operation].results)


def lattice_of(call: Call, shapes: Sequence[Sequence[int] | None]) -> Any:
    """It follows from the shapes, so an empty batch finds it."""
    axes = max(len(shape) for shape in shapes if shape is not None)
    arrays = [None if each is None else np.broadcast_to(np.float32(0), each) for each in shapes]
    first = shapes[0] or ()
    arrays[0] = np.empty((0, *[1] * (axes - len(first)), *first), np.float32)
    return _core.run(call.operation, _without_doubt(call)._replace(device=None).arguments(arrays))[
        -1
    ]


def is_differentiable(operation: str) -> bool:
    return (operation, "adjoint", 0) in NAMES


def not_differentiable(operation: str) -> Exception:
    return NotImplementedError(
        f"{operation} has no derivative; keep the gradient from its arguments, "
        "with .detach() or jax.lax.stop_gradient"
    )


def _is_linear(call: Call, index: int) -> bool:
    """In one of the operation's inputs, apart from the fill."""
    if call.operation == "match":
        return bool(call.options[0] == "product")
    return (call.operation, "tangent", index) not in NAMES


def _index_at(call: Call, place: int) -> int | None:
    """Which of the operation's inputs stands at this place among the arrays, if any does."""
    index = place - (call.kind == "adjoint")
    return index if 0 <= index < len(RECORDS[call.operation].inputs) else None


def _without_doubt(call: Call) -> Call:
    return call._replace(channel_axis=None) if call.channel_axis is ... else call


def _varied(call: Call, index: int | None, dtype: str, kind: str, by: int) -> Call:
    """An operator of the family, for a change of that input. The fill is no part of the images."""
    options = call.options
    if index == 0 and options and RECORDS[call.operation].options[-1].name == "fill":
        options = (*options[:-1], 0.0)
    axis = None if call.channel_axis is ... else call.channel_axis
    real = dtype if dtype in _REAL else None
    return Call(call.operation, options, axis, real, call.device, kind, by)


def _only_once(call: Call, index: int) -> Exception:
    inputs = RECORDS[call.operation].inputs
    name = inputs[call.by if _is_linear(call, index) else index].name
    return NotImplementedError(
        f"{call.operation} is differentiable only once in its {name}; keep the second gradient "
        "from them, with .detach() or jax.lax.stop_gradient"
    )


def places_read(call: Call, count: int, wanted: Collection[int]) -> Collection[int]:
    """Of the call's `count` arrays, those whose values the gradients by the `wanted` ones read."""
    if not wanted or not is_differentiable(call.operation):
        return ()
    place, *others = wanted
    index = _index_at(call, place)
    is_unread = not others and (index is None or _is_linear(call, index))
    return [i for i in range(count) if i != place or not is_unread]


def tangent(
    framework: Framework, call: Call, arrays: Sequence[Array], place: int, change: Array, dtype: str
) -> Array:
    """The change of the result, which has this type, for a change of the array at `place`."""
    index = _index_at(call, place)
    if index is None or _is_linear(call, index):
        if call.operation == "affine_grid" and index is not None and change.shape[-2] == 3:
            change = change[..., :2, :]  # A third row is ignored, but must be an affine one.
        arrays = [*arrays[:place], change, *arrays[place + 1 :]]
        return framework.run(_varied(call, index, dtype, call.kind, call.by), arrays)[0]
    if call.kind:
        raise _only_once(call, index)
    return framework.run(_varied(call, index, dtype, "tangent", index), [*arrays, change])[0]


def adjoint(
    framework: Framework, call: Call, arrays: Sequence[Array], place: int, gradient: Array
) -> Array:
    """The gradient by the array at `place`. Unless it is read, that needs only a shape and type."""
    dtype = dtype_name(arrays[place].dtype)
    index = _index_at(call, place)
    count = len(RECORDS[call.operation].inputs)
    inputs = list(arrays[1:] if call.kind == "adjoint" else arrays[:count])
    if call.kind == "adjoint" and index is None:
        return tangent(framework, call._replace(kind="", by=0), inputs, call.by, gradient, dtype)
    if call.kind == "adjoint" and _is_linear(call, call.by):
        inputs[call.by], gradient = gradient, arrays[0]
        call = _varied(call, call.by, dtype, call.kind, call.by)
    elif call.kind and index is not None:
        raise _only_once(call, index)
    by = call.by if index is None else index
    if _is_linear(call, by):
        inputs[by] = framework.outline(arrays[place].shape, gradient)
    return framework.run(_varied(call, by, dtype, "adjoint", by), [gradient, *inputs])[0]


def batched(
    framework: Framework,
    broadcast: Callable[[Array, tuple[int, ...]], Array],
    call: Call,
    arrays: Sequence[Array],
    are_mapped: Sequence[bool],
) -> tuple[Sequence[Array], list[int | None]]:
    """Run a call some of whose arrays have one more axis in front, and say which results do."""
    record = RECORDS[call.name]
    size = next(each.shape[0] for each, mapped in zip(arrays, are_mapped, strict=True) if mapped)
    own = call.by + (call.kind == "adjoint")  # The place of the input that a derivative is for.
    extra = 0 if call.kind == "adjoint" else len(arrays) - 1
    outlined = own if call.kind == "adjoint" and _is_linear(call, call.by) else None
    shapes = [
        None if array is None else tuple(array.shape[int(mapped or place == outlined) :])
        for place, (array, mapped) in enumerate(zip(arrays, are_mapped, strict=True))
    ]
    if len(shapes[0] or ()) < 3:
        call = _without_doubt(call)

    def batch_axes(place: int, shape: tuple[int, ...]) -> int:
        index, each = _index_at(call, place), record.inputs[place]
        is_coloured = index == 0 or (index is None and (call.kind == "adjoint" or call.by == 0))
        has_frames = call.operation == "stack" and each.role == "matrices"
        colours = is_coloured and isinstance(call.channel_axis, int)
        return len(shape) - int(each.item_axes) - colours - has_frames

    ranks = {place: batch_axes(place, s) for place, s in enumerate(shapes) if s is not None}
    lined_up = list(arrays)
    for place, rank in ranks.items():
        shape = (size, *[1] * (max(ranks.values()) - rank), *(shapes[place] or ()))
        if place == outlined:
            lined_up[place] = framework.outline(shape, arrays[0])
        elif are_mapped[place]:
            lined_up[place] = arrays[place].reshape(shape)
        elif call.kind and place in (own, extra):
            lined_up[place] = broadcast(arrays[place], shape)
    results = framework.run(call, lined_up)
    if call.kind == "adjoint":
        results = [results[0].reshape((size, *(shapes[own] or ())))]
    return results, [0 if each.has_batch else None for each in record.results]
