"""Batches of 2-D arrays on NVIDIA GPUs and SIMD CPUs.

The last two axes of an array are an image. The axes before them are a batch, and batches broadcast
as in NumPy, without copies. Sizes are (rows, columns), or one number for a square. Points are
(x, y), with y downwards and pixel centres on whole numbers.

Work runs where the images are. NumPy, PyTorch, CuPy and JAX arrays come back as the same kind, on
the same device, and Dask arrays stay lazy. Operations also take these keywords, and those that
measure motion neither `dtype` nor `out`:

channel_axis
    The axis of the images' colours, such as -1 for a photograph [H, W, 3]. The other operands then
    broadcast against the batch without it, and the result has its colours in the same place. A
    shape that looks like a photograph's needs it; None takes that shape as it is.
dtype
    The result's type. By default it is float64 if the images are float64 or integers of 32 bits or
    more, and else float32. uint8, uint16, int16, float16 and bfloat16 are rounded half to even; the
    integers saturate, and NaN becomes 0. For those, an `out` of the type is enough.
out
    An array of the result's shape and type to write into. It is returned, and overlaps no input.
device
    "cuda" or "cuda:1" sends host arrays through that GPU, and brings the result back. Plain "cuda"
    is the card that PyTorch or CuPy has been set to, or else the first usable one.
"""

from tilewise._core import version as __version__
from tilewise._motion import Field, Location, Status, align, locate, stack, track, windows
from tilewise._operations import (
    affine_grid,
    box_mean,
    box_sum,
    convolve,
    correlate,
    dot,
    gaussian,
    match,
    remap,
    resize,
    warp_affine,
    warp_perspective,
    weighted_sum,
)
from tilewise._runtime import Gpu, Info, info, set_num_threads

__all__ = [
    "Field",
    "Gpu",
    "Info",
    "Location",
    "Status",
    "__version__",
    "affine_grid",
    "align",
    "box_mean",
    "box_sum",
    "convolve",
    "correlate",
    "dot",
    "gaussian",
    "info",
    "locate",
    "match",
    "remap",
    "resize",
    "set_num_threads",
    "stack",
    "track",
    "warp_affine",
    "warp_perspective",
    "weighted_sum",
    "windows",
]
