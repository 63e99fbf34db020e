"""The places where a test's arrays can live. Tests hold NumPy arrays, and these move them."""

import ctypes
import dataclasses
import importlib.util
import mmap
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import formulas
import tilewise as tw


class Cpu:
    """`put` moves an array to the device with its strides and alignment; `get` brings it back."""

    xp = np
    uses_gpu = False
    lacks_layouts = ()

    def __init__(self):
        self.keywords = {}

    def put(self, array):
        return array

    def get(self, array):
        assert isinstance(array, np.ndarray)
        return array

    def zeros(self, shape, dtype):
        """For arrays too large to `put`."""
        return self.xp.zeros(shape, dtype)

    def run(self, operation, *arguments, **options):
        """Call an operation with its NumPy arguments on the device, and bring the result back."""
        return self.get(self._call(operation, arguments, options))

    def run_all(self, operation, *arguments, **options):
        """The same for an operation whose result holds several arrays."""
        result = self._call(operation, arguments, options)
        arrays = {name: self.get(a) for name, a in vars(result).items() if hasattr(a, "shape")}
        return dataclasses.replace(result, **arrays)

    def _call(self, operation, arguments, options):
        moved = [self.put(a) if isinstance(a, np.ndarray) else a for a in arguments]
        return operation(*moved, **options, **self.keywords)

    def check(self, operation, *arguments, **options):
        """The same, and compare every element with the operation's formula."""
        result = self.run(operation, *arguments, **options)
        formulas.assert_right(result, operation, *arguments, **options)
        return result


class Staged(Cpu):
    """Host arrays that are sent through the GPU."""

    uses_gpu = True

    def __init__(self):
        self.keywords = {"device": "cuda"}


def extent_in_bytes(array):
    """How far an array reaches below its first element, and in all."""
    if 0 in array.shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return -sum(r for r in reaches if r < 0), sum(map(abs, reaches)) + array.dtype.itemsize


def memory_behind(array):
    """The bytes that an array spans, placed to keep its alignment, and its offset in them."""
    below, span = extent_in_bytes(array)
    lowest = array.ctypes.data - below
    lead = lowest % 256
    memory = np.full(-(-(lead + span + 1) // 16) * 16, 0xFF, np.uint8)
    memory[lead : lead + span] = np.frombuffer((ctypes.c_char * span).from_address(lowest), "u1")
    return memory, lead + below


class CuPy(Cpu):
    uses_gpu = True

    def __init__(self):
        super().__init__()
        self.xp = pytest.importorskip("cupy")

    def put(self, array):
        memory, offset = memory_behind(array)
        start = self.xp.asarray(memory).data + offset
        return self.xp.ndarray(array.shape, array.dtype, start, array.strides)

    def get(self, array):
        """Copies bytes: CuPy itself would compile a kernel for a view, and needs alignment."""
        assert isinstance(array, self.xp.ndarray)
        below, span = extent_in_bytes(array)
        memory = self.xp.ndarray((span,), np.uint8, array.data + -below).get()
        return np.ndarray(array.shape, array.dtype, memory, below, array.strides)

    def side_stream(self):
        return self.xp.cuda.Stream(non_blocking=True)

    def default_stream(self):
        return self.xp.cuda.Stream.null

    def delay(self):
        """Keep the current stream busy for some 50 ms."""
        source = 'extern "C" __global__ void spin() {'
        source += "for (long long t = clock64(); clock64() - t < 100000000;) {} }"
        self.xp.RawKernel(source, "spin")((1,), (1,), ())

    def copy(self, to, source):
        to.data.copy_from_device_async(source.data, source.nbytes)


class Torch(Cpu):
    uses_gpu = True
    lacks_layouts = ("reversed", "upside_down", "unaligned", "byte_swapped")

    def __init__(self):
        super().__init__()
        self.xp = pytest.importorskip("torch")

    def put(self, array):
        if not (array.flags.aligned and array.dtype.isnative) or min(array.strides, default=0) < 0:
            pytest.skip("PyTorch has no such layout")
        memory, offset = memory_behind(array)
        values = self.xp.from_numpy(memory).cuda().view(getattr(self.xp, array.dtype.name))
        strides = [stride // array.itemsize for stride in array.strides]
        return values.as_strided(array.shape, strides, offset // array.itemsize)

    def get(self, array):
        assert array.is_cuda
        return array.cpu().numpy()

    def zeros(self, shape, dtype):
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype), device="cuda")

    def side_stream(self):
        return self.xp.cuda.stream(self.xp.cuda.Stream())

    def default_stream(self):
        return self.xp.cuda.stream(self.xp.cuda.default_stream())

    def delay(self):
        self.xp.cuda._sleep(100_000_000)

    def copy(self, to, source):
        to.copy_(source)


BY_NAME = {"cpu": Cpu, "cupy": CuPy, "torch": Torch, "staged": Staged}


def gpu_framework():
    """The best way to the GPU that is installed. CuPy has more layouts than PyTorch."""
    return next((name for name in ("cupy", "torch") if importlib.util.find_spec(name)), "staged")


def is_emulated():
    return "TILEWISE_TEST_EMULATOR" in os.environ


def need_gpu():
    if not tw.info().gpus:
        pytest.skip("no GPU")


def resident_bytes():
    if sys.platform == "win32":
        return pytest.importorskip("psutil").Process().memory_info().rss
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def run_python(code, **variables):
    """Run code in a new process, on the same tilewise and the same GPU, and return its output."""
    if is_emulated():
        folder = os.environ["TILEWISE_TEST_EMULATOR"]
        prelude = f"from ctypes import CDLL; CDLL('{folder}/libcuda.so.1'); "
        prelude += f"CDLL('{folder}/libnvrtc.so.13')\n"
    else:
        prelude = ""
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
