"""Peers in SciPy."""

from collections.abc import Callable

import scipy.fft
import scipy.ndimage
import scipy.signal

from bench.case import Case
from bench.machine import Array, Run
from bench.peers.common import correlation_masks, pad
from bench.threads import thread_count


def _convolve_by(function: Callable[..., Array], case: Case, images: Array, masks: Array) -> Run:
    masks = correlation_masks(case, masks)[..., ::-1, ::-1]
    masks = masks.reshape((1,) * (images.ndim - masks.ndim) + masks.shape)
    pads_itself = case.mode == "full" and case.boundary == "constant"

    def run() -> Array:
        signal = (images if pads_itself else pad(case, images)).astype(masks.dtype, copy=False)
        mode = "full" if pads_itself else "valid"
        with scipy.fft.set_workers(thread_count()):
            return function(signal, masks, mode, axes=(-2, -1))

    return run


def fftconvolve(case: Case, images: Array, masks: Array) -> Run:
    return _convolve_by(scipy.signal.fftconvolve, case, images, masks)


def oaconvolve(case: Case, images: Array, masks: Array) -> Run | None:
    """Unless the image is far longer than the mask, it is fftconvolve."""
    has_blocks = max(n / k for n, k in zip(case.image, case.window, strict=True) if k > 1) >= 16
    return _convolve_by(scipy.signal.oaconvolve, case, images, masks) if has_blocks else None


def gaussian_filter(case: Case, images: Array) -> Run:
    options = {"output": case.result.dtype, "mode": case.boundary, "axes": (-2, -1)}
    return lambda: scipy.ndimage.gaussian_filter(images, case.options["sigma"], **options)
