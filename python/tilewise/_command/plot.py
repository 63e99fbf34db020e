"""`--plot`: a field over its image, or the drift of a series."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.formats import extension
from tilewise._command.job import Job
from tilewise._command.part import Write
from tilewise._command.source import Key
from tilewise._types import Array


@contextlib.contextmanager
def write_plot(draft: str, job: Job) -> Iterator[Write]:
    if extension(job.given.plot) not in (".png", ".pdf", ".svg"):
        raise Failure("its extension must choose a format: .png, .pdf or .svg")
    if 0 in job.main.shape:
        raise Failure("there is nothing to draw in an empty result")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    name = vars(job.given)[next(iter(job.operands))]
    axes.set_title("".join(filter(str.isprintable, name))[-80:], parse_math=False)
    with (_field if job.main.role == "field" else _drift)(axes, job) as write:
        yield write
    figure.savefig(draft, format=extension(job.given.plot)[1:], dpi=150)


@contextlib.contextmanager
def _field(axes: Any, job: Job) -> Iterator[Write]:
    """The mean of the good vectors, if there is a batch of fields."""
    item = job.main.item
    centres, total, count = np.zeros(item), np.zeros(item), np.zeros(item)

    def add(key: Key, arrays: list[Array]) -> None:
        named = dict(zip((part.name for part in job.parts), arrays, strict=True))
        shifts = named["shift"].reshape(-1, *item)
        centres[:] = named["centres"]
        total[:] += np.nansum(shifts, 0)
        count[:] += np.isfinite(shifts).sum(0)

    yield add
    x, y = np.moveaxis(centres, -1, 0)
    dx, dy = np.moveaxis(total / np.where(count, count, np.nan), -1, 0)
    reference = job.operands["reference"]
    image = reference.source[(slice(0, 1),) * len(reference.batch)].reshape(reference.item)
    axes.imshow(image.mean(job.given.channel_axis) if image.ndim > 2 else image, "gray")
    if job.given.show == "speed":
        drawn = axes.pcolormesh(x, y, np.hypot(dx, dy), shading="nearest")
    else:
        drawn = axes.quiver(x, y, dx, dy, np.hypot(dx, dy), angles="xy", cmap="autumn")
    axes.figure.colorbar(drawn, label="shift (pixels)")
    axes.set(xlabel="x", ylabel="y")


@contextlib.contextmanager
def _drift(axes: Any, job: Job) -> Iterator[Write]:
    """Of matrices, it is how far the reference's centre has moved in each image."""
    main = job.main
    found = np.empty(main.shape)
    yield lambda key, arrays: found.__setitem__(key, arrays[job.parts.index(main)])
    drift = found
    if main.role == "matrices":
        centre = (np.array(job.operands["images"].plane[::-1]) - 1) / 2
        drift = np.linalg.solve(found[..., :2], centre[:, None] - found[..., 2:])[..., 0] - centre
    drift = drift.reshape(*main.batch[:1] or (1,), -1, 2)
    for axis, name in enumerate("xy"):
        axes.plot(drift[..., axis], ".-", color=f"C{axis}")[0].set_label(name)
    axes.set(xlabel="frame", ylabel="drift (pixels)")
    axes.legend()
