"""From the command line to the library's calls, with their arguments checked."""

import dataclasses
import re
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewise import _core
from tilewise._command.arguments import main_result, measures
from tilewise._command.failure import Failure
from tilewise._command.labels import for_batch, placed, resized
from tilewise._command.operands import Operand, Operands, make_operands
from tilewise._command.part import Part
from tilewise._command.source import Source, of_array
from tilewise._command.written import MATRIX_COLUMNS
from tilewise._footprint import footprints, in_order
from tilewise._runs import align_run
from tilewise._types import Array

_Run = Callable[[dict[str, Array]], list[Array]]
_COLUMNS = {
    "centres": ("x", "y"),
    "shift": ("dx", "dy"),
    "matrices": MATRIX_COLUMNS,
    "gradient": ("dx_by_x", "dx_by_y", "dy_by_x", "dy_by_y"),
    "sigma": ("sigma_x", "sigma_y"),
}


@dataclasses.dataclass(frozen=True)
class Job:
    given: Namespace
    operands: Operands
    parts: list[Part]
    main: Part
    compute: _Run
    """From a piece of each operand, by name, to a piece of each part."""
    sources: list[Source]
    """As the command line names them."""


def make_job(given: Namespace) -> Job:
    operation, signature = given.operation, _core.signatures[given.operation]
    sources, operands = make_operands(given)
    specs = {name: (each.source.shape, each.source.dtype.name) for name, each in operands.items()}
    images = next(iter(operands.values()))
    parts = []
    for result, (shape, dtype) in zip(signature.results, _shapes(given, specs), strict=False):
        if result.role == "image" and not measures(signature):
            part = _picture("result", shape, dtype, images, given)
            if operation == "resize":
                part.labels = resized(part.labels, np.divide(images.plane, part.item[:2]))
            else:
                part.labels = placed(part.labels, footprints(operation, vars(given) | specs))
            part.depth = None if operation == "match" else part.depth
        else:
            split, name = len(shape) - result.item_axes, result.name.replace("out", "result")
            part = Part(name, result.role, shape[:split], shape[split:], dtype)
            part.columns = _COLUMNS.get(name, (name,)) if measures(signature) else ()
            part.has_batch = result.has_batch
        parts.append(part)
    main = parts[signature.results.index(main_result(signature))]

    def call(name: str, own: dict[str, Any]) -> Any:
        return _core.run(name, in_order(name, vars(given) | own))

    def run(pieces: dict[str, Array]) -> list[Array]:
        found = call(operation, pieces)
        return list(found) if isinstance(found, tuple) else [found]

    find: _Run = run
    if operation == "align" and "reference" not in operands:
        operands, find = _in_runs(operands, run)

    def compute(pieces: dict[str, Array]) -> list[Array]:
        results = find(pieces)
        lattice = results.pop() if main.role == "field" else None
        if given.aligned:
            own = pieces | {part.name: each for part, each in zip(parts, results, strict=False)}
            if lattice:
                grid = {"lattice": lattice, "shape": images.plane, "channel_axis": None}
                own["points"] = call("points", own | grid)
            results.append(call("remap" if lattice else "warp_affine", own))
        return results

    if given.aligned:
        at_one_point = vars(given) | specs | {"points": ((1, 1, 2), "float32")}
        [(_, dtype)] = _core.shapes("remap", in_order("remap", at_one_point))
        frames = operands["images"]
        parts.append(_picture("aligned", main.batch + frames.item, dtype, frames, given))
        parts[-1].labels = dataclasses.replace(parts[-1].labels, header=None)
    return Job(given, operands, parts, main, compute, sources)


def _shapes(given: Namespace, specs: dict[str, Any]) -> list[tuple[tuple[int, ...], str]]:
    """With the library's remedies as they are in the command."""
    try:
        return _core.shapes(given.operation, in_order(given.operation, vars(given) | specs))
    except ValueError as error:
        message = re.sub("pass the whole field.*", "keep its --window and --step", str(error))
        remedy = " to pair each of the one with each of the other, pass --bank"
        raise Failure(
            re.sub(r"[^;]*None\]$", remedy, message) if given.has_bank else message
        ) from error


def _picture(name: str, shape: tuple[int, ...], dtype: str, images: Operand, given: Any) -> Part:
    split = len(shape) - (3 if given.channel_axis == -1 else 2)
    labels = for_batch(images, shape[:split], given.channel_axis)
    return Part(name, "image", shape[:split], shape[split:], dtype, labels, images.source.dtype)


def _in_runs(operands: Operands, run: _Run) -> tuple[Operands, _Run]:
    """A movie's frames stream as a batch, each chunk beside the middle frame."""
    movie = operands["images"]
    axis, count = len(movie.batch), movie.item[0]
    frames = dataclasses.replace(movie, item_axes=movie.item_axes - 1)
    middle = movie.source.pages(range(count // 2, count // 2 + 1), axis)
    streamed = {name: Operand(o.source.expanded(len(o.batch)), 2) for name, o in operands.items()}
    streamed |= {
        "images": frames,
        "middle": Operand(middle, frames.item_axes),
        "numbers": Operand(of_array(np.arange(count) - count // 2), 0),
    }

    def find(pieces: dict[str, Array]) -> list[Array]:
        mask = {"mask": pieces["mask"][..., 0, :, :]} if "mask" in pieces else {}
        place = pieces["middle"], pieces["numbers"][0], axis
        return align_run(lambda images: run({"images": images, **mask}), pieces["images"], *place)

    return streamed, find
