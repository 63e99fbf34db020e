"""Measuring motion: the signatures, their documentation, and the results' types."""

import dataclasses
import enum
from typing import Any, Literal

import numpy as np

from tilewise import _core
from tilewise._dispatch import is_compiled, is_labelled, is_lazy, run
from tilewise._frameworks import _numpy, dtype_name, framework_of, naming
from tilewise._frameworks._shared import not_real
from tilewise._types import (
    Array,
    ChannelAxis,
    Device,
    DType,
    Interpolation,
    Metric,
    Model,
    Refine,
    Size,
)


class Status(enum.IntEnum):
    """What became of one measurement. Compare arrays with it: `found.status == Status.ok`."""

    ok = 0
    edge = 1
    """The best position lies on the rim of the search."""
    undefined = 2
    """There is nothing to match."""
    outlier = 3
    """The vector disagrees with its neighbours. Only `track` gives this."""
    weak = 4
    """Chance could explain the peak."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        """CuPy compares its arrays with an int, but not with a subclass of int."""
        plain = (int(each) if isinstance(each, Status) else each for each in inputs)
        return getattr(ufunc, method)(*plain, **keywords)

    # Dask leaves the comparison to an operand that has `__array_ufunc__`.
    def __eq__(self, other: object) -> Any:
        return other == int(self)

    def __ne__(self, other: object) -> Any:
        return other != int(self)

    __hash__ = int.__hash__


@dataclasses.dataclass(frozen=True, eq=False)
class Location:
    """What `locate` returns, in arrays of the regions' kind."""

    shift: Array
    """[..., 2]: (x, y) from the centred position; the rim's for `edge`, NaN for `undefined`."""
    score: Array
    """[...]: the best whole-pixel score."""
    status: Array
    """[...]: a `Status`, as uint8."""


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """What `track` returns, in arrays of the images' kind."""

    centres: Array
    """[ny, nx, 2]: (x, y) of each window's centre in the reference."""
    shift: Array
    """[..., ny, nx, 2]: (x, y) from the reference to the image; NaN unless the status is `ok`."""
    score: Array
    """[..., ny, nx]: the deformed window's correlation, or a single pass's best score."""
    status: Array
    """[..., ny, nx]: a `Status`, as uint8."""
    gradient: Array
    """[..., ny, nx, 2, 2]: the derivative of shift[i] by (x, y)[j]."""
    sigma: Array
    """[..., ny, nx, 2]: the estimated standard error of each shift."""
    _lattice: tuple[float, float, tuple[int, int], tuple[int, int]] = dataclasses.field(repr=False)

    @property
    def strain(self) -> Array:
        """[..., ny, nx, 2, 2]: the Green-Lagrange strain, which a turn leaves at 0."""
        g = self.gradient.data if is_labelled(self.gradient) else self.gradient
        products = sum(g[..., k, :, None] * g[..., k, None, :] for k in (0, 1))
        strain = (g + g.swapaxes(-1, -2) + products) / 2
        return self.gradient.copy(data=strain) if is_labelled(self.gradient) else strain

    @property
    def vorticity(self) -> Array:
        """[..., ny, nx]: dv/dx - du/dy. As y points down, a clockwise turn makes it positive."""
        return self.gradient[..., 1, 0] - self.gradient[..., 0, 1]

    def points(self, shape: Size) -> Array:
        """Give the points[..., rows, columns, 2] with which `remap` undoes the motion.

        The shifts are interpolated linearly. A NaN shift is filled in from the nearest good ones,
        and the outermost ones continue to the edges. Points are NaN where the nearest vector is
        `edge` and no good one lies within two windows, and everywhere if no vector is good.
        """
        # Shifts that were put in their place, such as a mean of several fields, have no status.
        fits = getattr(self.status, "shape", None) == self.shift.shape[:-1]
        return run("points", self.shift, self.status if fits else None, self._lattice, shape, None)


def windows(images: Array, size: Size, step: Size | None = None) -> Array:
    """View images[..., H, W] as the windows that fit in them, [..., ny, nx, h, w].

    `step` defaults to `size`. Nothing is copied, except by JAX, which has no views.

    >>> import numpy as np
    >>> windows(np.arange(8).reshape(2, 4), 2)[0, 1].tolist()
    [[2, 3], [6, 7]]
    """
    if is_compiled((images,)):
        from tilewise._frameworks._torch_operators import windows as compiled_windows

        return compiled_windows(images, size, step)
    if is_labelled(images):
        from tilewise._xarray import with_labels

        return with_labels("windows", (images, size, step), windows)
    if is_lazy(images):
        from tilewise._dask import lazily

        return lazily("windows", (images, size, step), windows)
    framework = framework_of(images)
    with naming("windows", "images"):
        if framework is _numpy and type(images) not in (np.ndarray, np.memmap):
            images = _numpy.describe(images, False)
        if "complex" in dtype_name(images.dtype):
            raise not_real(images.dtype)
    [(shape, _)] = _core.shapes("windows", ((images.shape, "uint8"), size, step))
    apart = shape[-2:] if step is None else tuple(np.broadcast_to(np.asarray(step), 2).tolist())
    return framework.windows(images, shape[-4:], apart)


def locate(
    regions: Array,
    templates: Array,
    metric: Metric = "zncc",
    refine: Refine = "gradient",
    device: Device | None = None,
    *,
    mask: Array | None = None,
) -> Location:
    """Find where templates[..., h, w] lie in the larger regions[..., H, W].

    `metric` is any of `match`'s but "product". NaN, and the pixels of a template where
    mask[..., h, w] is false, are left out. Flat windows are skipped. Of peaks that are equal within
    their noise, the one nearest to no shift wins. `refine` keeps whole pixels ("none"), fits the
    3 x 3 scores around the best ("quadratic"), or goes on from there with the template's gradients
    ("gradient").

    >>> import numpy as np
    >>> region = np.random.default_rng(0).random((16, 16))
    >>> found = locate(region, region[3:11, 6:14])
    >>> found.shift.round(3).tolist(), Status(found.status).name
    ([2.0, -1.0], 'ok')
    """
    return Location(*run("locate", regions, templates, mask, metric, refine, device))


def _guess_and_lattice(guess: Any) -> tuple[Array | None, Any]:
    """The record takes a shift or a matrix with the three axes that a field has."""
    if guess is None:
        return None, None
    if isinstance(guess, Field):
        return guess.shift, guess._lattice
    if is_labelled(guess):
        guess = guess.data
    elif not hasattr(guess, "shape"):
        guess = np.asarray(guess)
    if tuple(guess.shape[-1:]) == (2,):
        return guess[..., None, None, :], None
    if tuple(guess.shape[-2:]) in ((2, 3), (3, 3)):
        return guess[..., None, :, :], None
    raise ValueError(
        f"track: guess has shape {tuple(guess.shape)}; it must be an earlier field, "
        "a shift[..., 2], or matrices[..., 2, 3] from align"
    )


def track(
    images: Array,
    reference: Array,
    window: Size = 32,
    search: Size | None = None,
    step: Size | None = None,
    metric: Metric = "zncc",
    refine: Literal[Refine, "deform"] = "deform",
    validate: bool = True,
    device: Device | None = None,
    *,
    mask: Array | None = None,
    guess: Field | Array | None = None,
    channel_axis: ChannelAxis = ...,
) -> Field:
    """Measure how each window of reference[..., H, W] has moved in images[..., H, W].

    By default the windows deform with the field, coarse to fine, and follow strain, shear and turns
    of up to 15 degrees. Any `refine` of `locate` takes a single pass with rigid windows instead.

    Shifts of up to `search` pixels either way are found: by default 32, or 8 in a single pass. They
    count from `guess`, which is an earlier field, a shift[..., 2] or matrices from `align`. `step`
    defaults to half a window. NaN, and pixels where mask[..., H, W] is false, are left out. With
    `validate`, a vector that disagrees with its neighbours is an `outlier`. The colours along
    `channel_axis` move together.

    >>> import numpy as np
    >>> reference = np.random.default_rng(0).random((100, 100))
    >>> field = track(np.roll(reference, (2, 5), axis=(0, 1)), reference)
    >>> field.shift.shape, field.shift[0, 0].round(3).tolist()
    ((4, 4, 2), [5.0, 2.0])
    """
    guess, lattice = _guess_and_lattice(guess)
    options = window, search, step, metric, refine, validate, lattice
    return Field(*run("track", images, reference, mask, guess, *options, channel_axis, device))


def align(
    images: Array,
    reference: Array | None = None,
    model: Model = "translation",
    device: Device | None = None,
    *,
    search: Size | None = None,
    mask: Array | None = None,
    return_score: bool = False,
    channel_axis: ChannelAxis = ...,
) -> Any:
    """Give the matrices[..., 2, 3] with which `warp_affine` lays images on their reference.

    It finds any shift that leaves a fifth of the images overlapping, or at most `search` pixels,
    and for "rigid" and "affine" turns of up to 10 degrees. It ignores NaN, pixels where
    mask[..., H, W] is false, what is fixed to the sensor, and parts that move otherwise. Images
    that agree no better than by chance give a NaN matrix.

    Without a reference, the last batch axis is a movie, whose frames are laid on the middle one.
    With `return_score` the result is a pair: the matrices, and each image's correlation[...].
    The colours along `channel_axis` move together, and the mask has none.

    >>> import numpy as np
    >>> reference = np.random.default_rng(0).random((100, 100))
    >>> align(np.roll(reference, (2, 15), axis=(0, 1)), reference).round(3).tolist()
    [[1.0, 0.0, -15.0], [0.0, 1.0, -2.0]]
    """
    found = run("align", images, reference, mask, model, search, channel_axis, device)
    return found if return_score else found[0]


def stack(
    images: Array,
    matrices: Array,
    weights: Array | None = None,
    interpolation: Interpolation = "cubic",
    *,
    channel_axis: ChannelAxis = ...,
    dtype: DType | None = None,
    out: Array | None = None,
    device: Device | None = None,
) -> Array:
    """Average images[..., K, H, W] as `warp_affine` moves them by matrices[..., K, 2, 3].

    Each has one of weights[..., K]. Samples that are NaN, outside their image or of a NaN matrix
    are left out, so borders do not darken. A pixel with none is NaN.

    >>> import numpy as np
    >>> matrices = [[[1, 0, 0], [0, 1, 0]], [[1, 0, 1], [0, 1, 0]]]
    >>> stack(np.array([[[1.0, 2, 3]], [[4, 5, 6]]]), matrices, interpolation="nearest").tolist()
    [[1.0, 3.0, 4.0]]
    """
    return run("stack", images, matrices, weights, interpolation, channel_axis, dtype, out, device)
