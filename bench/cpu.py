"""The CPU as a Machine, with NumPy arrays."""

import platform
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tilewise
from bench.case import Shape
from bench.machine import Array, Ceilings, Run, integer_limit
from bench.threads import thread_count

SECONDS_A_TIMING = 0.3
# The idle threads of BLAS and OpenMP spin for a while, and would slow whatever is timed next.
SECONDS_TO_SETTLE = 0.1
COPY_BYTES = 64 << 20
MATRIX_SIDE = 2048


class Cpu:
    device = "cpu"
    xp = np

    def __init__(self) -> None:
        self.threads = thread_count()
        tilewise.set_num_threads(self.threads)

    def random(self, count: int, dtype: str, seed: int) -> Array:
        generator = np.random.default_rng(seed)
        if "int" in dtype:
            return generator.integers(integer_limit(dtype), size=count, dtype=np.dtype(dtype))
        return generator.random(count, dtype=np.dtype(dtype)) * 2 - 1

    def strided(self, flat: Array, shape: Shape, strides: Shape) -> Array:
        return np.lib.stride_tricks.as_strided(flat, shape, [s * flat.itemsize for s in strides])

    def gather(self, array: Array, index: tuple[Array, ...]) -> Array:
        return np.asarray(array)[index].astype(np.float64)

    def synchronize(self) -> None:
        """Calls on the CPU are complete when they return."""

    def time(self, run: Run) -> float:
        time.sleep(SECONDS_TO_SETTLE)
        times: list[float] = []
        spent = 0.0
        while spent < SECONDS_A_TIMING or (len(times) < 5 and spent < 3 * SECONDS_A_TIMING):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
            spent += times[-1]
        return statistics.median(times)

    def ceilings(self) -> Ceilings:
        return Ceilings(self.copy_rate(COPY_BYTES), self._flops("float32"), self._flops("float64"))

    def name(self) -> str:
        cpuinfo = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
        return f"{model[1] if model else platform.machine()}, {self.threads} threads"

    def copy_rate(self, size: int) -> float:
        """The bytes read and written a second, in copying `size` bytes into a fresh array."""
        parts = np.array_split(np.ones(size, np.uint8), self.threads)
        with ThreadPoolExecutor(self.threads) as pool:

            def copy() -> None:
                result = np.empty(size, np.uint8)
                list(pool.map(np.copyto, np.array_split(result, self.threads), parts))

            return 2 * size / self.time(copy)

    def _flops(self, dtype: str) -> float:
        matrix = self.random(MATRIX_SIDE**2, dtype, 0).reshape(MATRIX_SIDE, MATRIX_SIDE)
        product = matrix @ matrix
        return 2 * MATRIX_SIDE**3 / self.time(lambda: np.matmul(matrix, matrix, out=product))
