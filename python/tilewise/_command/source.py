"""An array in a file, which is read a piece at a time."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewise._command.failure import Failure
from tilewise._types import Array

Shape = tuple[int, ...]
Key = tuple[slice, ...]


@dataclasses.dataclass(frozen=True)
class Labels:
    """What a file says about its axes. The names are ImageJ's, but for the first two."""

    axes: str = ""
    """A letter for each batch axis, or none: T, Z, C, S for colours, and Q if unknown."""
    pixel_size: tuple[float, float] | None = None
    """(rows, columns), in `unit`."""
    unit: str = ""
    spacing: float | None = None
    """Along Z, in `unit`."""
    finterval: float | None = None
    """Along T, in `tunit` or else seconds."""
    tunit: str = ""
    header: Any = None
    """Of a FITS file."""

    def attributes(self) -> dict[str, Any]:
        found = {name: value for name, value in vars(self).items() if value and name != "header"}
        return found | ({"axes": self.axes + "YX"} if self.axes else {})

    @classmethod
    def of(cls, attributes: Mapping[str, Any], shape: Shape) -> "Labels":
        """The inverse of `attributes`. Other programs may mean something else by these names."""

        def text(name: str) -> str:
            value = attributes.get(name)
            return value if isinstance(value, str) else ""

        def steps(name: str, count: int) -> Any:
            value = np.ravel(attributes.get(name, ()))
            is_good = len(value) == count and value.dtype.kind in "iuf"
            return tuple(value.tolist()) if is_good and all((value > 0) & (value < 1e30)) else None

        axes = text("axes").upper()
        is_good = len(axes) == len(shape) and axes.endswith("YX")
        axes = "".join(each if each in "TZCS" else "Q" for each in axes[:-2]) * is_good
        spacing, finterval = ((steps(name, 1) or [None])[0] for name in ("spacing", "finterval"))
        return cls(axes, steps("pixel_size", 2), text("unit"), spacing, finterval, text("tunit"))


@dataclasses.dataclass(frozen=True)
class Source:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Key], Array]
    """Takes a slice for every axis, each with its start and stop."""
    labels: Labels = Labels()
    files: tuple[str, ...] = ()
    is_whole: bool = True
    """Whether it is all that those files hold."""
    has_any_shape: bool = False
    """If not, a vector is a row or a column, and points may be two planes."""

    def __post_init__(self) -> None:
        kinds = {"c": "complex numbers", "O": "objects", "V": "structs", "M": "dates", "m": "dates"}
        if self.dtype.kind not in "biuf" or self.dtype.itemsize > 8:
            what = "long doubles" if self.dtype.kind == "f" else kinds.get(self.dtype.kind, "text")
            raise Failure(f"it holds {what}; save real numbers of up to 64 bits")

    def __getitem__(self, key: Key) -> Array:
        ranges = [range(n)[s] for n, s in itertools.zip_longest(self.shape, key, fillvalue=_ALL)]  # type: ignore
        if not all(ranges):
            return np.empty([len(each) for each in ranges], self.dtype)
        return self.read(tuple(map(_as_slice, ranges)))

    def but(self, **changes: Any) -> "Source":
        return dataclasses.replace(self, **changes)

    def relabelled(self, **changes: Any) -> "Source":
        return self.but(labels=dataclasses.replace(self.labels, **changes))

    def pages(self, chosen: range, axis: int = 0) -> "Source":
        """Some entries of an axis."""
        step = {"T": "finterval", "Z": "spacing"}.get(self.labels.axes[axis : axis + 1])
        apart = step and getattr(self.labels, step)
        return self.but(
            shape=(*self.shape[:axis], len(chosen), *self.shape[axis + 1 :]),
            read=lambda k: self.read((*k[:axis], _as_slice(chosen[k[axis]]), *k[axis + 1 :])),
            is_whole=self.is_whole and len(chosen) == self.shape[axis],
        ).relabelled(**({step: apart * chosen.step} if step and apart else {}))

    def arranged(self, order: Sequence[int | None]) -> "Source":
        """With these of its axes, and a new one for None. Those left out have an extent of 1."""
        kept = [axis for axis in order if axis is not None]
        dropped = [axis for axis in range(len(self.shape)) if axis not in kept]

        def read(key: Key) -> Array:
            own = dict(zip(order, key, strict=True))
            piece = self.read(tuple(own.get(axis, slice(0, 1)) for axis in range(len(self.shape))))
            return piece.transpose(kept + dropped).reshape(shape_of(key))

        shape = tuple(1 if axis is None else self.shape[axis] for axis in order)
        letters = dict[int | None, str](enumerate(self.labels.axes))
        axes = "".join(letters.get(axis, "Q") for axis in order[:-2]) * bool(letters)
        return self.but(shape=shape, read=read).relabelled(axes=axes)

    def expanded(self, axis: int, count: int = 1) -> "Source":
        return self.arranged([*range(axis), *[None] * count, *range(axis, len(self.shape))])

    def converted(self, dtype: str) -> "Source":
        return self.but(dtype=np.dtype(dtype), read=lambda key: np.asarray(self.read(key), dtype))

    def moved(self, axis: int, place: int) -> "Source":
        order = list(range(len(self.shape)))
        order.insert(place % len(self.shape), order.pop(axis))
        return self.arranged(order)


_ALL = slice(None)


def _as_slice(chosen: range) -> slice:
    return slice(chosen[0], chosen[-1] + 1, chosen.step)


def _ranges(key: Key) -> list[range]:
    return [range(each.stop)[each] for each in key]


def shape_of(key: Key) -> Shape:
    return tuple(map(len, _ranges(key)))


def of_array(array: Array, **members: Any) -> Source:
    """Of anything that is sliced as in NumPy."""
    return Source(tuple(array.shape), array.dtype, lambda key: np.asarray(array[key]), **members)


def of_bytes(path: str, offset: int, shape: Shape, dtype: Any, order: Any = "C") -> Source:
    """Each piece is mapped anew, so that it leaves resident memory when it has been used."""
    source = Source(
        shape,
        np.dtype(dtype),
        lambda key: np.asarray(np.memmap(path, dtype, "r", offset, shape, order)[key]),
    )
    if min(shape, default=0) < 0:
        raise Failure(f"the file is damaged: it claims the shape {shape}")
    require(path, offset, math.prod(shape) * source.dtype.itemsize)
    return source


def of_pages(batch: Shape, page: Shape, dtype: Any, read_page: Callable[[int], Array]) -> Source:
    """For pages that can only be read whole. The last is kept, as its colours may come singly."""
    read_page = functools.lru_cache(1)(read_page)

    def read(key: Key) -> Array:
        piece = np.empty(shape_of(key), dtype)
        indices = itertools.product(*_ranges(key[: len(batch)]))
        for to, index in zip(np.ndindex(piece.shape[: len(batch)]), indices, strict=True):
            number = int(np.ravel_multi_index(index, batch)) if batch else 0
            piece[to] = read_page(number)[key[len(batch) :]]
        return piece

    return Source(batch + page, np.dtype(dtype), read)


def require(path: str, offset: int, count: int) -> None:
    """Refuse a file that ends before these bytes do."""
    if count >= 1 << 63:
        raise Failure("the file is damaged: it claims more than any file holds")
    if offset + count > (size := os.path.getsize(path)):
        raise Failure(
            f"the file is truncated: it has {size} bytes, and claims {count} from byte {offset} on"
        )


def choose(names: Iterable[str], wanted: str, path: str) -> str:
    """The variable that is meant."""
    names = list(names)
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise Failure("it holds no array; a string, a table or another object cannot be read")
    listed = ", ".join(names[:50]) + ", ..." * (len(names) > 50)
    if wanted:
        raise Failure(f"it has no variable '{wanted}', only {listed}")
    first = "/" * names[0].isdigit() + names[0]
    raise Failure(f"it holds several variables ({listed}); pick one, as in {path}:{first}")
