"""A TIFF as a stack: which of its directories are pages, which axes those form, and their scale."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._command.formats.plain import filling
from tilewise._command.part import Part, Write
from tilewise._command.source import Key, Labels, Shape, Source, of_bytes, of_pages, require
from tilewise._types import Array

_ORIENTATION_TAG, _METAMORPH_TAG = 274, 33629
_UNITS = {2: "inch", 3: "cm"}
# Of no compression, LZW, Deflate under its two codes, and PackBits.
_BEST_COMPRESSION = {1: 1, 5: 4096, 8: 1032, 32946: 1032, 32773: 64}
# For each orientation, the steps along the stored rows and columns. From 5 on, those then swap.
_ORIENTATIONS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 6: (-1, 1), 7: (-1, -1), 8: (1, -1)}


def read(path: str) -> Source:
    import tifffile

    file = tifffile.TiffFile(path, is_ome=False)  # OME's description may lead to other files.
    start = _start_of_run(file)
    numbers, starts = _find_pages(file, path, is_run=start is not None)
    first = file.pages[numbers[0]]
    noted = _description(first)
    batch, axes = _batch(file, len(numbers))
    if len(numbers) == 1 and not batch:
        _refuse_cut_stack(first, noted)

    shape, stored = _shape(first), first.dtype.newbyteorder(file.byteorder)

    def read_page(number: int) -> Array:
        if starts[number]:  # This saves parsing it again.
            return np.asarray(np.memmap(path, stored, "r", starts[number], shape))
        page = file.pages[numbers[number]]
        try:
            return _upright(page, page.asarray())
        except (RuntimeError, ValueError) as error:
            raise Failure(f"page {number}: its pixels are damaged: {error}") from error

    def read_pages(key: Key) -> Array:
        """Plain pages that are evenly spaced need no copy."""
        offsets = starts[key[0]] if len(batch) == 1 else []
        steps = {*np.diff(offsets).tolist()}
        if not all(offsets) or len(steps) != 1 or min(steps) < first.nbytes:
            return paged.read(key)
        span = np.memmap(path, "u1", "r", offsets[0], offsets[-1] - offsets[0] + first.nbytes)
        strides = (*steps, shape[1] * stored.itemsize, stored.itemsize)
        return np.ndarray((len(offsets), *shape), stored, span, 0, strides)[:, key[1], key[2]]

    if start is not None:
        source = of_bytes(path, start, batch + first.shape, stored)
        source = source.moved(-1, -3) if first.axes == "YXS" else source
    else:
        paged = of_pages(batch, shape, first.dtype, read_page)
        source = paged.but(read=read_pages)
    noted["axes"] = axes + "S" * (first.samplesperpixel > 1) + "YX"
    labels = Labels.of(noted | _scale(first, noted), source.shape)
    return source.but(labels=labels)


def _orientation(page: Any) -> int:
    return int(page.tags.valueof(_ORIENTATION_TAG, 1))


def _is_plain(page: Any) -> bool:
    """Whether its bytes are its array."""
    return bool(page.shape and page.is_final and _orientation(page) == 1)


def _upright(page: Any, pixels: Array) -> Array:
    pixels = np.moveaxis(pixels, -1, 0) if page.axes == "YXS" else pixels
    down, across = _ORIENTATIONS.get(_orientation(page), (1, 1))
    pixels = pixels[..., ::down, ::across]
    return pixels.swapaxes(-1, -2) if _orientation(page) in (5, 6, 7, 8) else pixels


def _shape(page: Any) -> Shape:
    return tuple(_upright(page, np.broadcast_to(0, page.shape)).shape)


def _start_of_run(file: Any) -> int | None:
    """Where the pixels start, if they are one array, as ImageJ and tifffile write a stack."""
    if not file.pages:
        return None
    first, last = file.pages[0], file.pages[-1]
    if not all(_is_plain(page) and not page.is_reduced for page in (first, last)):
        return None
    start = int(first.dataoffsets[0])
    return start if last.dataoffsets[0] == start + (len(file.pages) - 1) * first.nbytes else None


def _find_pages(file: Any, path: str, is_run: bool) -> tuple[Sequence[int], list[int]]:
    """Each one's directory, and where its pixels start if it is plain and grey, or else 0.

    Of a run only the ends are read, as a directory takes 0.1 ms.
    """
    starts = {}
    every = range(len(file.pages))
    found: dict[bool, dict[int, str]] = {False: {}, True: {}}
    for number in (0, every[-1]) if is_run else every:
        page = file.pages[number]
        is_small = bool(page.is_reduced or page.is_mask)
        if not (is_small and found[False]):
            _check_page(page, number, path)
            found[is_small][number] = f"{_shape(page)} {page.dtype.name}"
            if page.axes == "YX" and _is_plain(page):
                starts[number] = page.dataoffsets[0]
    # tifffile takes a directory whose link is broken for the last.
    file.filehandle.seek(file.pages.next_page_offset)
    if not file.pages or file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise Failure(f"the file is truncated or damaged after {len(file.pages)} pages")
    if not found[False] and file.pages[0].subifds:
        raise Failure(
            "it has a thumbnail in front of the image, as a raw file; export a plain TIFF"
        )
    # A reduced image keeps its mark when it is saved as a file of its own.
    kinds = found[False] or found[True]
    first = kinds[min(kinds)]
    for number, kind in kinds.items():
        if kind != first:
            both = f"page {min(kinds)} is {first} and page {number} is {kind}"
            raise Failure(f"its pages differ in size or type: {both}")
    return every if is_run else list(kinds), [starts.get(number, 0) for number in kinds]


def _check_page(page: Any, number: int, path: str) -> None:
    if _METAMORPH_TAG in page.tags:
        raise Failure("it is a MetaMorph stack; export a plain TIFF")
    if page.imagedepth > 1:
        raise Failure(f"page {number} is a volume; save a page for each slice")
    if page.photometric == 6 and page.compression not in (6, 7):
        raise Failure(f"page {number} is YCbCr outside JPEG; save it as RGB")
    if not page.shape or not page.size or page.dtype is None or not all(page.databytecounts):
        raise Failure(f"page {number} is damaged: it describes no pixels")
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    require(path, 0, max(ends))
    held = sum(page.databytecounts) * _BEST_COMPRESSION.get(page.compression, 1 << 20)
    lacks_segments = len(page.dataoffsets) < math.prod(page.chunked)
    if lacks_segments or page.size * np.min(page.bitspersample).item() > 8 * held:
        raise Failure(f"page {number} is damaged: it is too short for the shape {page.shape}")


def _batch(file: Any, pages: int) -> tuple[Shape, str]:
    """As ImageJ or tifffile noted it, unless a program has since added or removed pages."""
    if file.is_imagej or file.is_shaped:
        with contextlib.suppress(ValueError, RuntimeError):
            series, page = file.series[0], file.pages[0]
            shape = tuple(series.shape)
            if shape[-1] == 1 and page.shape[-1] != 1:  # One colour.
                shape = shape[:-1]
            split = len(shape) - len(page.shape)
            if pages > 1 and (file.shaped_metadata or [{}])[0].get("truncated"):
                raise Failure("it holds several stacks with one directory each; save them apart")
            is_one_run = (
                pages == 1 and series.is_truncated and _is_plain(page) and _has_more_pixels(page)
            )
            if shape[split:] == page.shape and (math.prod(shape[:split]) == pages or is_one_run):
                return shape[:split], series.axes[:split]
    return ((pages,), "Q") if pages > 1 else ((), "")


def _description(page: Any) -> dict[str, Any]:
    import tifffile

    if page.is_imagej:
        noted = dict(page.parent.imagej_metadata or {})
        for key in {"unit", "tunit"} & {*noted}:
            noted[key] = re.sub(r"\\u([\dA-F]{4})", lambda m: chr(int(m[1], 16)), str(noted[key]))
        return noted
    with contextlib.suppress(ValueError, TypeError, KeyError, SyntaxError):
        if not page.description.rstrip().endswith("OME>"):
            return dict(json.loads(page.description))
        images = tifffile.xml2dict(page.description)["OME"]["Image"]
        pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
        sizes = pixels["PhysicalSizeY"], pixels["PhysicalSizeX"]
        return {"pixel_size": sizes, "unit": pixels.get("PhysicalSizeXUnit", "µm")}
    return {}


def _has_more_pixels(page: Any) -> bool:
    """Beyond 4 GB ImageJ writes one directory, as tifffile does on request, and then all pixels."""
    padding = min(page.nbytes - 1, 16)
    last_start = page.parent.filehandle.size - page.nbytes - padding
    return bool(page.is_contiguous and page.offset < page.dataoffsets[0] < last_start)


def _refuse_cut_stack(page: Any, noted: dict[str, Any]) -> None:
    count = noted.get("images", math.prod(noted.get("shape", ())) // page.size)
    if count > 1 and _has_more_pixels(page):
        raise Failure(f"the file is truncated: its description lists {count} pages")


def _scale(page: Any, noted: dict[str, Any]) -> dict[str, Any]:
    """Without a unit, or at a screen's 72 or 96 dots an inch, a resolution is only a default."""
    unit = noted.get("unit") or _UNITS.get(page.tags.valueof("ResolutionUnit"))
    ratios = [page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "YX"]
    if "pixel_size" in noted or not unit or np.shape(ratios) != (2, 2) or not np.all(ratios):
        return {}
    if unit == "inch" and ratios[0][0] / ratios[0][1] in (1, 72, 96):
        return {}
    sizes = [length / count for count, length in ratios]
    return {"pixel_size": sizes[::-1] if _orientation(page) > 4 else sizes, "unit": unit}


@contextlib.contextmanager
def write(path: str, parts: list[Part]) -> Iterator[Write]:
    """A page for each item. A labelled stack is ImageJ's, if that has its type and axes."""
    import tifffile

    [part] = parts
    labels, shape = part.labels, part.batch + part.page
    if not math.prod(shape):
        raise Failure(
            f"a TIFF cannot hold an empty result, of shape {part.shape}; use .npy or .mat"
        )
    noted = labels.attributes()
    options: dict[str, Any] = {"photometric": "minisblack", "metadata": noted}
    is_interleaved = len(part.item) == 3
    colours = shape[-1] if is_interleaved else shape[-3] if labels.axes.endswith("S") else 1
    is_rgb = part.role == "image" and colours in (3, 4) and part.dtype in ("uint8", "uint16")
    if is_rgb or (is_interleaved and colours > 1):
        options["planarconfig"] = "contig" if is_interleaved else "separate"
        options["photometric"] = "rgb" if is_rgb else "minisblack"
        options["extrasamples"] = (
            ["unassalpha"] * (colours - 3) if is_rgb else ["unspecified"] * (colours - 1)
        )
    if labels.pixel_size and all(1e-9 < size < 1e9 for size in labels.pixel_size):
        options["resolution"] = [1 / size for size in labels.pixel_size[::-1]]
        options["resolutionunit"] = {name: n for n, name in _UNITS.items()}.get(labels.unit, 1)
    else:
        noted.pop("unit", None)
    axes = labels.axes.replace("S", "C") if "C" not in labels.axes else labels.axes
    is_labelled = labels.pixel_size or {*labels.axes} & {*"TZC"}
    is_hyperstack = re.fullmatch("T?Z?C?", axes) and len(axes) == len(part.batch) and not is_rgb
    most_directory_bytes = 512
    size = math.prod(shape) * np.dtype(part.dtype).itemsize
    is_big = size + math.prod(part.batch) * most_directory_bytes >= 2**32 - 2**20
    if (
        is_labelled
        and is_hyperstack
        and 1 not in shape
        and part.dtype in ("float32", "uint8", "uint16")
    ):
        noted.pop("pixel_size", None)
        noted["axes"] = axes + "YX"
        for key in {"unit", "tunit"} & {*noted}:  # As ImageJ spells all but plain letters.
            noted[key] = re.sub("[^ -<>-~]", lambda m: f"\\u{ord(m[0]):04X}", noted[key])
        options |= {"imagej": True, "truncate": is_big}
    else:
        noted.pop("axes", None)
        noted |= (
            {"axes": (labels.axes if is_rgb else labels.axes.replace("S", "C")) + "YX"}
            if labels.axes
            else {}
        )
        options["bigtiff"] = is_big
        if shape[-1] == 1:  # tifffile would take one column for one colour.
            options |= {"metadata": None, "description": json.dumps({"shape": shape} | noted)}
    offset, _ = tifffile.imwrite(path, shape=shape, dtype=part.dtype, returnoffset=True, **options)
    with filling(path, [offset], parts) as write_values:
        yield write_values
