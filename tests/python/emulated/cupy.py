"""The little of CuPy that tilewise and its tests use, on the GPU emulator.

The emulator's device memory is host memory, poisoned and with a forbidden zone on either side.
"""

import ctypes
import math
import threading
from types import SimpleNamespace

import numpy as np

__version__ = "13.0.0"

_driver = ctypes.CDLL("libcuda.so.1")
_address = ctypes.c_void_p
_context = _address()
_driver.cuDevicePrimaryCtxRetain(ctypes.byref(_context), 0)
_current = threading.local()


def _call(name, *arguments):
    _driver.cuCtxPushCurrent_v2(_context)
    status = getattr(_driver, name)(*arguments)
    _driver.cuCtxPopCurrent_v2(ctypes.byref(_address()))
    if status != 0:
        text = ctypes.c_char_p()
        _driver.cuGetErrorString(status, ctypes.byref(text))
        raise (MemoryError if status == 2 else RuntimeError)(f"{name}: {text.value.decode()}")


class Stream:
    def __init__(self, non_blocking=False):
        handle = _address()
        if non_blocking:
            _call("cuStreamCreate", ctypes.byref(handle), 1)
        self.ptr = handle.value or 0

    def __enter__(self):
        self._outer, _current.stream = get_current_stream(), self
        return self

    def __exit__(self, *error):
        _current.stream = self._outer


Stream.null = Stream()


def get_current_stream(device_id=-1):
    return getattr(_current, "stream", Stream.null)


class Device:
    id = 0

    def __enter__(self):
        pass

    def __exit__(self, *error):
        pass


class _Memory:
    def __init__(self, size):
        self.start, self.stream = _address(), _address(get_current_stream().ptr)
        _call("cuMemAlloc_v2", ctypes.byref(self.start), ctypes.c_size_t(max(size, 1)))

    def __del__(self):
        if self.start:
            _call("cuMemFreeAsync", self.start, self.stream)


class MemoryPointer:
    def __init__(self, memory, offset=0):
        self.mem, self.ptr = memory, memory.start.value + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.start.value + offset)

    def copy_from_device_async(self, source, size):
        pointers = _address(self.ptr), _address(source.ptr)
        stream = _address(get_current_stream().ptr)
        _call("cuMemcpyHtoDAsync_v2", *pointers, ctypes.c_size_t(size), stream)


class ndarray:
    device = Device()

    def __init__(self, shape, dtype, memptr=None, strides=None):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.data = memptr or MemoryPointer(_Memory(self.nbytes))
        dense = [math.prod(shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(shape))]
        self.strides = tuple(strides or dense)

    def _host(self):
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        interface = {"data": (self.data.ptr, False), "version": 3, **layout}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def _view(self, host):
        start = self.data + (host.ctypes.data - self.data.ptr)
        return ndarray(host.shape, host.dtype, start, host.strides)

    def __getitem__(self, index):
        return self._view(self._host()[index])

    def copy(self):
        return asarray(self.get())

    def get(self):
        _call("cuStreamSynchronize", _address(get_current_stream().ptr))
        return self._host().copy()


def asarray(values):
    array = ndarray(values.shape, values.dtype)
    array._host()[...] = values
    return array


def broadcast_to(array, shape):
    return array._view(np.broadcast_to(array._host(), shape))


def RawKernel(source, name):
    """Tests use this only to delay a stream, and emulated streams wait until they must run."""
    return lambda grid, block, arguments: None


cuda = SimpleNamespace(Stream=Stream, get_current_stream=get_current_stream)
cuda.runtime = SimpleNamespace(getDevice=lambda: Device.id)
