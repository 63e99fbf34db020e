"""Which of the images' labels hold for a result."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tilewise._command.operands import Operand
from tilewise._command.source import Labels, Shape
from tilewise._footprint import Footprint
from tilewise._types import Array

_OF_BATCH_AXES = r"WCSAXES|C(TYPE|UNIT|RPIX|RVAL|DELT)[3-9].?|(CD|PC).*[3-9].*"


def for_batch(images: Operand, batch: Shape, channel_axis: int | None) -> Labels:
    """For a result with this batch, on the images' grid. Its header is a copy."""
    if channel_axis == -1:  # They took the colours for columns.
        return Labels()
    labels, outer = images.source.labels, batch[:-1] if channel_axis else batch
    letters = labels.axes or "Q" * len(images.batch)
    kept = zip(letters, images.batch, outer[len(outer) - len(images.batch) :], strict=False)
    axes = "".join(letter if old == new else "Q" for letter, old, new in kept).rjust(
        len(outer), "Q"
    )
    if channel_axis:
        axes += "C" if labels.axes.endswith("C") else "S"
    elif not (labels.axes and images.batch):
        axes = ""
    header = labels.header and labels.header.copy()
    if header and not (images.source.is_whole and batch == images.source.shape[:-2]):
        for key in filter(re.compile(_OF_BATCH_AXES).fullmatch, {*header}):
            header.remove(key, remove_all=True)
    spacing = labels.spacing if "Z" in axes else None
    finterval = labels.finterval if "T" in axes else None
    return replace(labels, axes=axes, spacing=spacing, finterval=finterval, header=header)


def placed(labels: Labels, reach: Sequence[Footprint] | None) -> Labels:
    """A warp may change the scale, and a sliding operation moves the origin."""
    if reach is None:
        return replace(labels, pixel_size=None, unit="", spacing=None, header=None)
    for key in labels.header or ():
        if found := re.fullmatch("CRPIX([12])[A-Z]?", key):
            along = reach[-int(found[1])]
            labels.header[key] -= (along.size - 1) / 2 - along.lead
    return labels


def resized(labels: Labels, growth: Array) -> Labels:
    """Where a pixel has grown by these factors (rows, columns), between the same outer edges."""
    size = labels.pixel_size and tuple((labels.pixel_size * growth).tolist())
    header, along = labels.header, {"1": growth[1], "2": growth[0]}
    if header and any(re.fullmatch(r"A_ORDER|C[PQ]DIS\d.?|D2IMDIS\d", key) for key in header):
        header = None  # Distortions are functions of the old pixels.
    for key in list(header or ()):
        if found := re.fullmatch("CRPIX([12])([A-Z]?)", key):
            header[key] = (header[key] - 0.5) / along[found[1]] + 0.5
            step = f"CDELT{found[1]}{found[2]}"
            if step in header or f"CD{found[1]}_{found[1]}{found[2]}" not in header:
                header[step] = header.get(step, 1) * along[found[1]]
        elif found := re.fullmatch(r"(CD|PC)(\d)_(\d)[A-Z]?", key):
            header[key] *= along.get(found[3], 1) / along.get(found[2] * (found[1] == "PC"), 1)
    return replace(labels, pixel_size=size, header=header)
