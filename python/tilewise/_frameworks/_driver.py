"""The two things that the Python layer asks of CUDA itself."""

import contextlib
import ctypes
import functools
import sys

# _PACKAGED has where NVIDIA's packages put each NVRTC, below a folder of the import path.
if sys.platform == "win32":
    _DRIVER, _CONDA_FOLDERS = "nvcuda.dll", ["Library/bin/x64", "Library/bin"]
    _PACKAGED = {
        "nvrtc64_130_0.dll": "nvidia/cu13/bin/x86_64",
        "nvrtc64_120_0.dll": "nvidia/cuda_nvrtc/bin",
    }
else:
    _DRIVER, _CONDA_FOLDERS = "libcuda.so.1", ["lib"]
    _PACKAGED = {"libnvrtc.so.13": "nvidia/cu13/lib", "libnvrtc.so.12": "nvidia/cuda_nvrtc/lib"}


@functools.cache
def find_nvrtc() -> None:
    """Load the NVRTCs of pip and conda. The library takes the one that suits the machine.

    cuda-pathfinder would find them too, but its import takes longer than a whole first call.
    """
    for name, folder in _PACKAGED.items():
        packaged = [f"{path}/{folder}" for path in sys.path if path]
        for there in (*packaged, *(f"{sys.prefix}/{own}" for own in _CONDA_FOLDERS)):
            with contextlib.suppress(OSError):  # The library says what to install.
                ctypes.CDLL(f"{there}/{name}")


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
    return ctypes.CDLL(_DRIVER)


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_libcuda(), function)(*arguments):
        raise RuntimeError(f"tilewise: {function} failed with CUDA error {status}")
