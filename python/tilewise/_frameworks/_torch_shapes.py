"""The results of an operator for tensors that have no values, and whose sizes may be symbols.

The library's shape query takes numbers. But most results' sides are sums and differences of the
arguments', so a few queries find their formulas. A size that enters in another way is fixed.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilewise import _core
from tilewise._derivatives import RECORDS, Call
from tilewise._types import Array

# Beyond any step between windows, so that a quotient cannot pass for a constant.
_FAR = 2**20 + 1
_UNKNOWN_SIZE = 64

_Results = list[tuple[tuple[int, ...], str]]


def fake_results(call: Call, tensors: Sequence[Array]) -> list[Array]:
    sizes = [each.shape for each in tensors if each is not None]
    sizes += [each for each in call.options if isinstance(each, list | tuple)]
    symbols = {
        str(each): each for each in itertools.chain(*sizes) if isinstance(each, torch.SymInt)
    }

    def query(moved: Sequence[str] = (), distance: int = 0) -> _Results:
        def number(size: Any) -> Any:
            if not isinstance(size, torch.SymInt):
                return size
            return _example(size) + distance * (str(size) in moved)

        inputs = [None if t is None else (tuple(map(number, t.shape)), t.dtype) for t in tensors]
        options = tuple(tuple(map(number, o)) if isinstance(o, list) else o for o in call.options)
        axis = None if moved and call.channel_axis is ... else call.channel_axis
        asked = call._replace(options=options, channel_axis=axis)
        return _core.shapes(call.name, asked.arguments(inputs))

    examples = query()
    shapes: list[list[Any]] = [list(shape) for shape, _ in examples]
    free = {name: symbol for name, symbol in symbols.items() if not name.isdigit()}
    if call.kind == "adjoint":  # It has its input's shape, which may come as an outline.
        shapes, free = [list(tensors[call.by + 1].shape[-len(shapes[0]) :])], {}
    while free:
        name, symbol = free.popitem()
        equal = [other for other, size in free.items() if _example(size) == _example(symbol)]
        tied, slopes = _slopes(query, examples, name, equal)
        for other in tied:
            torch._check(free.pop(other) == symbol)
        if slopes is None:
            int(symbol)
            continue
        for shape, of_shape in zip(shapes, slopes, strict=True):
            for axis, slope in enumerate(of_shape):
                shape[axis] += slope * (symbol - _example(symbol)) if slope else 0
    return [
        torch.empty(
            shape,
            dtype=getattr(torch, dtype),
            device=tensors[0].device,
            memory_format=_format_of(call, tensors[0], len(shape)),
        )
        for shape, (_, dtype) in zip(shapes, examples, strict=True)
    ]


def _example(size: torch.SymInt) -> int:
    hint = size.node.hint
    return _UNKNOWN_SIZE if hint is None else int(hint)


def _slopes(
    query: Callable[[Sequence[str], int], _Results],
    examples: _Results,
    name: str,
    equal: Sequence[str],
) -> tuple[Sequence[str], list[list[int]] | None]:
    """The fewest of the `equal` sizes that must grow with one, and how the results then do."""

    def slopes_at(moved: Sequence[str], distance: int) -> list[list[float]] | None:
        try:
            pairs = zip(query(moved, distance), examples, strict=True)
        except ValueError:
            return None
        return [[(a - b) / distance for a, b in zip(x[0], y[0], strict=True)] for x, y in pairs]

    for count in range(len(equal) + 1):
        for tied in itertools.combinations(equal, count):
            near = slopes_at((name, *tied), 1)
            if near is not None:
                is_straight = slopes_at((name, *tied), _FAR) in (None, near)
                return tied, [list(map(int, each)) for each in near] if is_straight else None
    return (), None


def _format_of(call: Call, first: Array, axes: int) -> torch.memory_format:
    """As the extension allocates it."""
    keywords = RECORDS[call.operation].keywords
    keeps_format = "channel_axis" in keywords and "out" in keywords and axes == first.ndim == 4
    if not keeps_format or call.channel_axis not in (None, ..., -3) or first.is_contiguous():
        return torch.contiguous_format
    is_channels_last = first.is_contiguous(memory_format=torch.channels_last)
    return torch.channels_last if is_channels_last else torch.contiguous_format
