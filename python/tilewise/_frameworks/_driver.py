"""The two things that the Python layer asks of CUDA itself."""

import contextlib
import ctypes
import functools


@functools.cache
def find_nvrtc() -> None:
    """Load NVRTC from wherever pip, conda or the toolkit put it, so that the library finds it."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    with contextlib.suppress(RuntimeError):  # The library then says what to install.
        load_nvidia_dynamic_lib("nvrtc")


def synchronize(gpu: int, stream: int) -> None:
    """Wait for a stream of the GPU's primary context, which all the frameworks use."""
    _call("cuCtxPushCurrent_v2", _primary_context(gpu))
    try:
        _call("cuStreamSynchronize", ctypes.c_void_p(stream))
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


@functools.cache
def _primary_context(gpu: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), gpu)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@functools.cache
def _libcuda() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_libcuda(), function)(*arguments):
        raise RuntimeError(f"tilewise: {function} failed with CUDA error {status}")
