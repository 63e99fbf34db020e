"""Peers in SciPy."""

import scipy.fft
import scipy.signal

from bench.case import Case
from bench.machine import Array, Run
from bench.peers.common import correlation_masks, pad
from bench.threads import thread_count


def fftconvolve(case: Case, images: Array, masks: Array) -> Run:
    masks = correlation_masks(case, masks)[..., ::-1, ::-1]
    masks = masks.reshape((1,) * (images.ndim - masks.ndim) + masks.shape)
    pads_itself = case.mode == "full" and case.boundary == "constant"

    def run() -> Array:
        signal = (images if pads_itself else pad(case, images)).astype(masks.dtype, copy=False)
        mode = "full" if pads_itself else "valid"
        with scipy.fft.set_workers(thread_count()):
            return scipy.signal.fftconvolve(signal, masks, mode, axes=(-2, -1))

    return run
