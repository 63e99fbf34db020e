"""What each output reads of the inputs, for those who cut arrays up or carry their labels."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tilewise import _core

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


def inputs_of(operation: str, arguments: Sequence[Any]) -> list[Any]:
    """The record's inputs, with K among the `item_axes` of those whose frames count together."""
    inputs = list(_core.signatures[operation].inputs)
    is_movie = operation == "align" and arguments[1] is None
    if is_movie or operation == "stack":
        place = 0 if is_movie else 1
        inputs[place] = SimpleNamespace(**vars(inputs[place]) | {"item_axes": 3})
    return inputs


def footprints(operation: str, arguments: Sequence[Any]) -> list[Footprint] | None:
    """For rows and columns, given valid arguments of `_core.shapes`. None if pixels move."""
    signature = _core.signatures[operation]
    if signature.inputs[0].role == "stack":
        return [Footprint(1, 0)] * 2
    if operation not in _SLIDING:
        return None
    names = (each.name for each in (*signature.inputs, *signature.options))
    given = dict(zip(names, arguments, strict=False))
    if operation == "gaussian":
        mode, sizes = "same", [2 * int(4 * float(s) + 0.5) + 1 for s in _pair(given["sigma"])]
    else:
        mode = given.get("mode", "valid")
        sizes = _pair(given["size"]) if "size" in given else arguments[1][0][-2:]
    wraps = mode != "valid" and given["boundary"] == "wrap"
    return [Footprint(k, {"full": k - 1, "same": k // 2, "valid": 0}[mode], wraps) for k in sizes]


def _pair(value: Any) -> list[Any]:
    return list(np.broadcast_to(np.asarray(value), 2).tolist())
