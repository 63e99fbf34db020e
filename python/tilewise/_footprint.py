"""What each output reads of the inputs, for those who cut arrays up or carry their labels."""

import operator
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tilewise import _core

# An image's axes for each `channel_axis` that those who cut arrays up keep as it is.
LAYOUTS = {None: "yx", -1: "yxc", -3: "cyx"}
_SLIDING = ("convolve", "correlate", "box_sum", "box_mean", "gaussian", "match")


class Footprint(NamedTuple):
    """Along one axis, output i reads `size` pixels from i - `lead` on."""

    size: int
    lead: int
    wraps: bool = False

    @property
    def offset(self) -> int:
        """Output i stands on pixel i + `offset`, as `same` places it."""
        return self.size // 2 - self.lead


def by_name(operation: str, arguments: Sequence[Any]) -> dict[str, Any]:
    """The arguments of `_core.run`."""
    signature = _core.signatures[operation]
    names = [each.name for each in (*signature.inputs, *signature.options)]
    return dict(zip([*names, *signature.keywords], arguments, strict=True))


def in_order(operation: str, given: Mapping[str, Any]) -> tuple[Any, ...]:
    """The inverse of `by_name`, with defaults for what is not given."""
    signature = _core.signatures[operation]
    return (
        *(given.get(each.name) for each in signature.inputs),
        *(given.get(option.name, option.fallback) for option in signature.options),
        *map(given.get, signature.keywords),
    )


def colour_axis(channel_axis: Any, images_ndim: int) -> int | None:
    """A valid `channel_axis`, counted from the end."""
    if channel_axis is None or channel_axis is ...:
        return None
    return operator.index(channel_axis) % images_ndim - images_ndim


def colour_axis_of_result(operation: str, axis: int) -> int:
    """Given that of the images, which may stand before their K."""
    has_k = _core.signatures[operation].inputs[0].role == "stack"
    return axis + (has_k and axis < -3)


def inputs_of(operation: str, given: Mapping[str, Any]) -> list[Any]:
    """The record's inputs, whose `item_axes` here include the frames that count together and the
    colours. Those inputs that have colours are marked `is_coloured`."""
    inputs = []
    for place, each in enumerate(_core.signatures[operation].inputs):
        is_movie = operation == "align" and given.get("reference") is None and place == 0
        has_k = is_movie or (operation, each.name) == ("stack", "matrices")
        may_have_colours = place == 0 or each.name == "reference"
        is_coloured = may_have_colours and given.get("channel_axis") is not None
        changes = {"item_axes": each.item_axes + has_k + is_coloured, "is_coloured": is_coloured}
        inputs.append(SimpleNamespace(**vars(each) | changes))
    return inputs


def footprints(operation: str, given: Mapping[str, Any]) -> list[Footprint] | None:
    """For rows and columns, given valid arguments of `_core.shapes`. None if pixels move."""
    inputs = _core.signatures[operation].inputs
    if inputs[0].role == "stack":
        return [Footprint(1, 0)] * 2
    if operation not in _SLIDING:
        return None
    if operation == "gaussian":
        mode, sizes = "same", [2 * int(4 * float(s) + 0.5) + 1 for s in _pair(given["sigma"])]
    else:
        mode = given.get("mode", "valid")
        sizes = _pair(given["size"]) if "size" in given else given[inputs[1].name][0][-2:]
    wraps = mode != "valid" and given["boundary"] == "wrap"
    return [Footprint(k, {"full": k - 1, "same": k // 2, "valid": 0}[mode], wraps) for k in sizes]


def _pair(value: Any) -> list[Any]:
    return list(np.broadcast_to(np.asarray(value), 2).tolist())
