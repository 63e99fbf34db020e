"""From the command line to the library's calls, with their arguments checked."""

import dataclasses
import functools
import os
import re
import tempfile
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewise import _core
from tilewise._command.arguments import main_result, measures
from tilewise._command.failure import Failure
from tilewise._command.inputs import in_role, open_source
from tilewise._command.part import Part
from tilewise._command.source import Key, Labels, Shape, Source
from tilewise._footprint import Footprint, footprints, inputs_of
from tilewise._types import Array

_Run = Callable[[dict[str, Array]], list[Array]]
_COLUMNS = {
    "points": ("x", "y"),
    "shift": ("dx", "dy"),
    "field": ("dx", "dy"),
    "matrices": ("m00", "m01", "m02", "m10", "m11", "m12"),
}


@dataclasses.dataclass(frozen=True)
class Operand:
    source: Source
    item_axes: int
    folder: str | None = None
    """For a temporary copy."""

    @property
    def batch(self) -> Shape:
        return self.source.shape[: len(self.source.shape) - self.item_axes]

    @property
    def item(self) -> Shape:
        return self.source.shape[len(self.batch) :]

    def load(self, key: Key) -> Array:
        return self.source.spooled(key, self.folder) if self.folder else self.source[key]


@dataclasses.dataclass(frozen=True)
class Job:
    operation: str
    operands: dict[str, Operand]
    parts: list[Part]
    main: Part
    compute: Callable[..., list[Array]]
    """From a piece of each operand, by name, and optionally a dtype, to a piece of each part."""
    sources: list[Source]
    """As the command line names them."""


def make_job(given: Namespace) -> Job:
    operation, signature = given.operation, _core.signatures[given.operation]
    texts = {each.name: getattr(given, each.name) for each in signature.inputs}
    sources = {name: open_source(text) for name, text in texts.items() if text is not None}
    operands = _operands(given, signature, sources)
    specs = {name: (each.source.shape, each.source.dtype.name) for name, each in operands.items()}
    try:
        parts = _parts(given, operands, _arguments(operation, given, specs))
    except ValueError as error:
        if not given.has_bank:
            raise
        remedy = "to pair each of the one with each of the other, pass --bank"
        raise Failure(re.sub(r"[^;]*None\]$", f" {remedy}", str(error))) from error
    place = signature.results.index(main_result(signature))
    main = parts[place]

    def run(pieces: dict[str, Array]) -> list[Array]:
        found = _core.run(operation, _arguments(operation, given, pieces))
        return list(found) if isinstance(found, tuple) else [found]

    if operation == "align" and "reference" not in operands:
        operands, find = _frame_by_frame(operands, tuple(parts), run)
    else:
        find = run

    def compute(pieces: dict[str, Array], **changes: Any) -> list[Array]:
        results = find(pieces | changes)
        lattice = results.pop() if main.role == "field" else None
        if given.aligned:
            results.append(_aligned(given, pieces["images"], results[place], lattice))
        return results

    if given.aligned:
        images = operands["images"]
        at_one_point = _arguments("remap", given, {**specs, "points": ((1, 1, 2), "float32")})
        [(_, dtype)] = _core.shapes("remap", at_one_point)
        labels = dataclasses.replace(_labels(images, main.batch), header=None)
        parts.append(
            Part("aligned", "image", main.batch, images.item, dtype, labels, images.source.dtype)
        )
    return Job(operation, operands, parts, main, compute, list(sources.values()))


def _frame_by_frame(
    operands: dict[str, Operand], parts: Sequence[Part], run: _Run
) -> tuple[dict[str, Operand], _Run]:
    """A movie is measured in one call. Its results then stream as operands, beside its frames."""
    movie = operands["images"].source
    if movie.labels.axes.endswith(("S", "C")):
        raise Failure(f"the last batch axis of {movie.shape} is its colours; pass a reference")
    found = functools.cache(lambda: run({name: each.load(()) for name, each in operands.items()}))

    def result(i: int, part: Part) -> Operand:
        source = Source(part.shape, np.dtype(part.dtype), lambda key: found()[i][key])
        return Operand(source, len(part.item))

    streamed = {part.name: result(i, part) for i, part in enumerate(parts)}
    streamed["images"] = Operand(movie, 2)
    return streamed, lambda pieces: [pieces[part.name] for part in parts]


def _arguments(operation: str, given: Namespace, own: dict[str, Any]) -> tuple[Any, ...]:
    """For `_core.run`: from `own`, else from the command line, else the defaults."""
    signature = _core.signatures[operation]
    values = vars(given) | own
    return (
        *(own.get(each.name) for each in signature.inputs),
        *(values.get(option.name, option.fallback) for option in signature.options),
        *(values.get(keyword) for keyword in signature.keywords),
    )


def _aligned(given: Namespace, images: Array, motion: Array, lattice: Any) -> Array:
    if lattice is None:
        warp, own = "warp_affine", {"matrices": motion}
    else:
        grid = {"shift": motion, "lattice": lattice, "shape": images.shape[-2:]}
        warp, own = "remap", {"points": _core.run("points", _arguments("points", given, grid))}
    return _core.run(warp, _arguments(warp, given, {"images": images, **own}))


def _operands(given: Namespace, signature: Any, sources: dict[str, Source]) -> dict[str, Operand]:
    sources = dict(sources)
    if given.pairs:
        frames = sources["images"]
        is_series = len(frames.shape) > 2 and frames.shape[0] > 1 and frames.labels.axes != "S"
        if "reference" in sources or not is_series:
            raise Failure("--pairs takes one array of two frames or more, and no reference")
        sources["images"] = frames.pages(range(1, frames.shape[0]))
        sources["reference"] = frames.pages(range(frames.shape[0] - 1))
    operands = {}
    for each in inputs_of(given.operation, [sources.get(each.name) for each in signature.inputs]):
        if each.name in sources:
            source = in_role(sources[each.name], each.role, given.axis)
            operands[each.name] = Operand(source, min(each.item_axes, len(source.shape)))
        elif not each.is_optional:
            raise Failure(f"{each.name} is required; see tilewise {given.operation} --help")

    (name, first), *others = operands.items()
    if given.dtype and "dtype" not in signature.keywords:  # These work in their images' type.
        if given.dtype not in ("float32", "float64"):
            raise Failure(f"--dtype is {given.dtype}; it must be float32 or float64")
        first = Operand(first.source.converted(given.dtype), first.item_axes)
    if first.item_axes == 3:  # The system's temporary folder may itself be memory.
        folder = os.path.dirname(given.aligned or given.output or tempfile.gettempdir() + "/")
        first = dataclasses.replace(first, folder=folder or ".")
    if given.bank and first.batch:
        order: list[int | None] = list(range(len(first.source.shape)))
        order[len(first.batch) : len(first.batch)] = [None] * len(others[0][1].batch)
        first = Operand(first.source.arranged(order), first.item_axes)
    if signature.inputs[0].role == "stack" and given.axis is None:
        _refuse_unclear_axis(first.source, others[0][1])
    return operands | {name: first}


def _refuse_unclear_axis(stack: Source, for_each: Operand) -> None:
    pages = len(stack.shape) - 4
    if (
        pages >= 0
        and stack.labels.axes.endswith("S")
        and for_each.item[:1] == (stack.shape[pages],)
    ):
        raise Failure(
            f"the stack {stack.shape} is in colour; pass --axis {pages} to add its pages, "
            f"or --axis {pages + 1} its colours"
        )


def _parts(given: Namespace, operands: dict[str, Operand], specs: tuple[Any, ...]) -> list[Part]:
    signature = _core.signatures[given.operation]
    first = next(iter(operands.values()))
    parts = []
    for result, (shape, dtype) in zip(
        signature.results, _core.shapes(given.operation, specs), strict=False
    ):
        split = len(shape) - result.item_axes
        part = Part(result.name, result.role, shape[:split], shape[split:], dtype)
        if measures(signature):
            part.name = result.role if result.name == "out" else result.name
            part.columns = _COLUMNS.get(result.role, (result.name,))
            part.has_batch = result.has_batch
        else:
            part.name = "result"
            if result.role == "image":
                part.labels = _placed(
                    _labels(first, part.batch), footprints(given.operation, specs)
                )
                part.depth = None if given.operation == "match" else first.source.dtype
        parts.append(part)
    return parts


def _labels(images: Operand, batch: Shape) -> Labels:
    """Those that hold for a result with this batch, on the images' grid."""
    labels = images.source.labels
    kept = zip(labels.axes, images.batch, batch[len(batch) - len(images.batch) :], strict=False)
    axes = "".join(letter if old == new else "Q" for letter, old, new in kept)
    axes = axes.rjust(len(batch), "Q") if axes else ""
    header = labels.header and labels.header.copy()
    if header and not (images.source.is_whole and batch == images.source.shape[:-2]):
        for key in {*header}:
            if re.fullmatch(r"WCSAXES|C(TYPE|UNIT|RPIX|RVAL|DELT)[3-9].?|(CD|PC).*[3-9].*", key):
                header.remove(key, remove_all=True)
    return dataclasses.replace(
        labels,
        axes=axes,
        spacing=labels.spacing if "Z" in axes else None,
        finterval=labels.finterval if "T" in axes else None,
        header=header,
    )


def _placed(labels: Labels, reach: Sequence[Footprint] | None) -> Labels:
    """A warp may change the scale, and a sliding operation moves the origin."""
    if reach is None:
        return dataclasses.replace(labels, pixel_size=None, unit="", spacing=None, header=None)
    for key in labels.header or ():
        if found := re.fullmatch("CRPIX([12])[A-Z]?", key):
            along = reach[-int(found[1])]
            labels.header[key] -= (along.size - 1) / 2 - along.lead
    return labels
