"""`--plot`: a field over its image, or the drift of a series."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewise import Field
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


def _largest_principal(strain: Array) -> Array:
    xx, xy, yy = strain[..., 0, 0], strain[..., 0, 1], strain[..., 1, 1]
    return (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)


@contextlib.contextmanager
def _field(axes: Any, job: Job) -> Iterator[Write]:
    """Of a batch of fields, that of the means of their good vectors and gradients."""
    sums: dict[str, Array] = {}

    def add(key: Key, arrays: list[Array]) -> None:
        for part, array in zip(job.parts, arrays, strict=True):
            if part.name in ("centres", "shift", "gradient"):
                items = array.reshape(-1, *part.item)
                own = np.array([np.nansum(items, 0), np.isfinite(items).sum(0)])
                sums[part.name] = sums.get(part.name, 0) + own

    yield add
    means = {name: total / np.where(count, count, np.nan) for name, (total, count) in sums.items()}
    members: dict[str, Any] = dict.fromkeys(Field.__annotations__) | means
    field = Field(**members)
    (x, y), (dx, dy) = np.moveaxis(field.centres, -1, 0), np.moveaxis(field.shift, -1, 0)
    reference = job.operands["reference"]
    image = reference.source[(slice(0, 1),) * len(reference.batch)].reshape(reference.item)
    axes.imshow(image.mean(job.given.channel_axis) if image.ndim > 2 else image, "gray")
    values, label, look = np.hypot(dx, dy), "shift (pixels)", {}
    if job.given.show == "strain":
        values, label = _largest_principal(field.strain), "largest principal strain"
    elif job.given.show == "vorticity":
        from matplotlib.colors import CenteredNorm

        values, label = field.vorticity, "vorticity (clockwise is positive)"
        look = {"cmap": "RdBu_r", "norm": CenteredNorm()}
    if job.given.show == "arrows":
        drawn = axes.quiver(x, y, dx, dy, values, angles="xy", cmap="autumn")
    else:
        drawn = axes.pcolormesh(x, y, values, shading="nearest", **look)
    axes.figure.colorbar(drawn, label=label)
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
