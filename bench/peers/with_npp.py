"""A peer in NVIDIA Performance Primitives, called through ctypes."""

import ctypes
from ctypes import c_int, c_size_t, c_uint, c_void_p

import numpy as np
import torch
from cuda.pathfinder import load_nvidia_dynamic_lib

from bench.case import Case
from bench.machine import Run
from bench.peers.common import sampling_matrices

NPPI_INTER_LINEAR = 2


class Size(ctypes.Structure):
    _fields_ = (("width", c_int), ("height", c_int))


class Rect(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int), ("width", c_int), ("height", c_int))


class StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("device", c_int),
        ("multiprocessors", c_int),
        ("threads_a_multiprocessor", c_int),
        ("threads_a_block", c_int),
        ("shared_bytes_a_block", c_size_t),
        ("major", c_int),
        ("minor", c_int),
        ("stream_flags", c_uint),
        ("reserved", c_int),
    )


def _default_stream() -> StreamContext:
    device = torch.cuda.current_device()
    card = torch.cuda.get_device_properties(device)
    return StreamContext(
        device=device,
        multiprocessors=card.multi_processor_count,
        threads_a_multiprocessor=card.max_threads_per_multi_processor,
        threads_a_block=1024,
        shared_bytes_a_block=48 << 10,
        major=card.major,
        minor=card.minor,
    )


def warp_affine(case: Case, images: torch.Tensor, matrices: torch.Tensor) -> Run | None:
    """NPP neither writes the pixels that fall outside the image, nor blends its edge."""
    options = (case.batch, images.dtype, case.interpolation, case.boundary)
    if options != ((), torch.float32, "linear", "constant"):
        return None
    warp = ctypes.CDLL(load_nvidia_dynamic_lib("nppig").abs_path).nppiWarpAffine_32f_C1R_Ctx
    forward = np.linalg.inv(sampling_matrices(case, matrices.cpu().numpy()))[:2]
    out = images.new_zeros(case.result.shape)
    arguments = (
        c_void_p(images.data_ptr()),
        Size(*images.shape[::-1]),
        4 * images.stride(0),
        Rect(0, 0, *images.shape[::-1]),
        c_void_p(out.data_ptr()),
        4 * out.stride(0),
        Rect(0, 0, *out.shape[::-1]),
        (ctypes.c_double * 6)(*forward.flat),
        NPPI_INTER_LINEAR,
        _default_stream(),
    )

    def run() -> torch.Tensor:
        if (status := warp(*arguments)) < 0:
            raise RuntimeError(f"nppiWarpAffine gave the status {status}")
        return out

    return run
