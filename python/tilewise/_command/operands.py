"""The arrays of a command line, with their axes where the library expects them."""

import dataclasses
from argparse import Namespace
from typing import Any

import numpy as np

from tilewise import _core
from tilewise._command.failure import Failure
from tilewise._command.inputs import open_source
from tilewise._command.source import Shape, Source, of_array
from tilewise._footprint import LAYOUTS, colour_axis, in_order, inputs_of


@dataclasses.dataclass(frozen=True)
class Operand:
    source: Source
    item_axes: int
    has_colours_last: bool = False

    @property
    def batch(self) -> Shape:
        return self.source.shape[: len(self.source.shape) - self.item_axes]

    @property
    def item(self) -> Shape:
        return self.source.shape[len(self.batch) :]

    @property
    def plane(self) -> Shape:
        """The rows and columns of its images."""
        return self.source.shape[-3:-1] if self.has_colours_last else self.source.shape[-2:]


Operands = dict[str, Operand]


def make_operands(given: Namespace) -> tuple[list[Source], Operands]:
    """Also gives the sources as they were named, and settles `given.channel_axis`."""
    signature = _core.signatures[given.operation]
    texts = {each.name: getattr(given, each.name) for each in signature.inputs}
    sources = {name: open_source(text) for name, text in texts.items() if text is not None}
    named, first = list(sources.values()), signature.inputs[0].name
    _refuse_unclear_axis(given, *named[:2])
    given.channel_axis = _colours(given, signature, sources)
    if given.pairs:
        frames = sources["images"]
        has_frames = len(frames.shape) > len(LAYOUTS[given.channel_axis]) and frames.shape[0] > 1
        if "reference" in sources or not has_frames or frames.labels.axes == "S":
            raise Failure("--pairs takes one array of two frames or more, and no reference")
        sources["images"] = frames.pages(range(1, frames.shape[0]))
        sources["reference"] = frames.pages(range(frames.shape[0] - 1))
    if given.dtype == "bfloat16":
        raise Failure(
            "--dtype is bfloat16, which none of the formats holds; use float16 or float32"
        )
    if given.dtype and "dtype" not in signature.keywords:  # These work in their images' type.
        if given.dtype in ("float32", "float64"):
            sources[first] = sources[first].converted(given.dtype)
        elif not given.aligned:
            raise Failure(f"--dtype is {given.dtype}; it must be float32 or float64")

    operands = {}
    for each in inputs_of(given.operation, vars(given) | sources):
        if each.name in sources:
            source = _in_role(sources[each.name], each, given.axis)
            is_last = each.is_coloured and given.channel_axis == -1
            operands[each.name] = Operand(source, min(each.item_axes, len(source.shape)), is_last)
        elif not each.is_optional:
            raise Failure(f"{each.name} is required; see tilewise {given.operation} --help")
    if given.bank and (images := operands[first]).batch:
        source = images.source.expanded(len(images.batch), len([*operands.values()][1].batch))
        operands[first] = dataclasses.replace(images, source=source)
    return named, operands


def _colours(given: Namespace, signature: Any, sources: dict[str, Source]) -> int | None:
    """A picture's colours are a batch axis, unless that would take them for frames."""
    images, *others = sources.values()
    shape, asked = images.shape, given.channel_axis
    is_colour = images.labels.axes.endswith(("S", "C"))
    is_movie = given.operation == "align" and "reference" not in sources
    if is_colour and is_movie and asked is None and len(shape) == 3:
        raise Failure(f"the only batch axis of {shape} is its colours; pass a reference")
    if asked == "none" or "channel_axis" not in signature.keywords:
        return None
    if asked is not None:
        axis = colour_axis(asked, len(shape)) if -len(shape) <= asked < len(shape) > 2 else 0
        if axis not in LAYOUTS:
            raise Failure(
                f"--channel-axis is {asked} for the shape {shape}; the colours must come just "
                "before the rows (-3) or after the columns (-1)"
            )
        return axis
    if images.has_any_shape and _looks_like_a_photograph(shape):
        raise Failure(
            f"the shape {shape} is ambiguous; pass --channel-axis -1 if its colours come last, or "
            "--channel-axis none to take its last two axes as the image"
        )
    if not is_colour or given.bank or given.axis is not None:
        return None
    if is_movie or given.operation == "stack":
        return -3 if len(shape) > 3 else None
    # One matrix or mask for each page would not pair up with the colours.
    second = signature.inputs[1] if others and signature.inputs[0].role == "image" else None
    batch = _in_role(others[0], second, None).shape[: -second.item_axes] if second else ()
    is_paged = batch[-1:] == shape[-4:-3] != shape[-3:-2] and second and second.name != "reference"
    return -3 if batch and is_paged else None


def _looks_like_a_photograph(shape: Shape) -> bool:
    """The library's rule, which an otherwise valid call brings out."""
    try:
        given = {"images": (shape, "uint8"), "size": 1, "mode": "same", "channel_axis": ...}
        _core.shapes("box_sum", in_order("box_sum", given))
    except ValueError as error:
        return "channel_axis" in str(error)
    return False


def _refuse_unclear_axis(given: Namespace, stack: Source, weights: Source | None = None) -> None:
    pages = len(stack.shape) - 4
    if given.operation != "weighted_sum" or not weights or pages < 0:
        return
    is_settled = given.axis is not None or given.channel_axis is not None
    count = _as_vector(weights).shape[-1:]
    if not is_settled and stack.labels.axes.endswith("S") and count == (stack.shape[pages],):
        raise Failure(
            f"the stack {stack.shape} is in colour; pass --axis {pages} to add its pages, "
            f"or --axis {pages + 1} its colours"
        )


def _as_vector(source: Source) -> Source:
    """A row or a column, from a format that has no other vectors."""
    shape = source.shape
    if source.has_any_shape or not shape or shape.count(1) < len(shape) - 1:
        return source
    return source.arranged([int(np.argmax(np.not_equal(shape, 1)))])


def _in_role(source: Source, described: Any, axis: int | None) -> Source:
    shape, role = source.shape, described.role
    if role == "stack":
        source = source.expanded(0) if len(shape) == described.item_axes - 1 else source
        last = len(source.shape) - described.item_axes
        if axis is not None and not 0 <= axis <= last:
            raise Failure(
                f"--axis is {axis}, but the stack of shape {shape} has the batch axes 0 to {last}"
            )
        return source if axis is None else source.moved(axis, last)
    if described.name == "mask" and source.labels.axes == "S":  # As a paint program saves it.
        colours, alpha = np.split(source[()] != 0, [3 if shape[0] > 2 else 1])
        return of_array(colours.any(0) & alpha.all(0))
    if role == "weights":
        return _as_vector(source)
    if role == "field" and shape[-2:] in ((2, 3), (3, 3)) and not source.labels.axes.endswith("S"):
        return source.expanded(len(shape) - 2)  # A guess may be matrices, or shifts.
    if role == "field" and len(shape) in (1, 2):
        shifts = _as_vector(source)
        return shifts.expanded(len(shifts.shape) - 1, 2)
    # tifffile saves points [rows, columns, 2] as pages that are 2 wide.
    if role in ("points", "field") and shape[-3:-2] == (2,) and not source.has_any_shape:
        is_in_order = shape[-1] == 2 and source.labels.axes[-1:] not in ("S", "")
        return source if is_in_order else source.moved(-3, -1)
    return source
