"""The CPU as a Machine, with NumPy arrays."""

import platform
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import tilewise
from bench.case import Case, Shape
from bench.machine import Array, Ceilings, Run, integer_limit
from bench.threads import thread_count

SECONDS_A_TIMING = 0.2
SECONDS_A_QUICK_TIMING = 0.025
SECONDS_A_NAP = 0.005
MOST_NAPS = 40
COPY_BYTES = 64 << 20
MATRIX_SIDE = 2048


class Cpu:
    device = "cpu"
    xp: Any = np

    def __init__(self) -> None:
        self.threads = thread_count()
        tilewise.set_num_threads(self.threads)

    def random(self, count: int, dtype: str, seed: int) -> Array:
        generator = np.random.default_rng(seed)
        if "int" in dtype:
            return generator.integers(integer_limit(dtype), size=count, dtype=np.dtype(dtype))
        values = generator.random(count, dtype=np.result_type(dtype, np.float32))
        return (values * 2 - 1).astype(dtype, copy=False)

    def strided(self, flat: Array, shape: Shape, strides: Shape) -> Array:
        return np.lib.stride_tricks.as_strided(flat, shape, [s * flat.itemsize for s in strides])

    def gather(self, array: Array, index: tuple[Array, ...]) -> Array:
        return np.asarray(array)[index].astype(np.float64)

    def synchronize(self) -> None:
        """Calls on the CPU are complete when they return."""

    def time(self, run: Run, is_quick: bool = False) -> float:
        _settle()
        times: list[float] = []
        spent, wanted = 0.0, SECONDS_A_QUICK_TIMING if is_quick else SECONDS_A_TIMING
        while spent < wanted or (len(times) < 5 and spent < 3 * wanted):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
            spent += times[-1]
        return statistics.median(times)

    def ceilings(self) -> Ceilings:
        copy_rate = 2 * COPY_BYTES / self._traffic(COPY_BYTES, COPY_BYTES)
        return Ceilings(copy_rate, self._flops("float32"), self._flops("float64"))

    def name(self) -> str:
        cpuinfo = Path("/proc/cpuinfo")
        model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
        return f"{model[1] if model else platform.machine()}, {self.threads} threads"

    def floor(self, case: Case, ceilings: Ceilings) -> float:
        """Times the case's own traffic: with caches and page faults, no one rate fits all sizes."""
        written = case.result.nbytes
        return max(self._traffic(case.bytes_moved - written, written), ceilings.arithmetic(case))

    def floor_into_out(self, case: Case, ceilings: Ceilings) -> float:
        """The floor with neither page faults nor Python's fixed cost of moving nothing."""
        written = case.result.nbytes
        out = np.ones(written, np.uint8)
        traffic = min(
            self._traffic_on(threads, case.bytes_moved - written, lambda: out) - idle
            for threads, idle in self._idle_seconds.items()
        )
        return max(traffic, ceilings.arithmetic(case))

    def new_pages(self, size: int) -> float:
        """The seconds that filling a new array takes beyond filling an old one."""
        old = np.ones(size, np.uint8)
        return self._traffic(0, size) - self._traffic_on(self.threads, 0, lambda: old)

    @cached_property
    def _idle_seconds(self) -> dict[int, float]:
        nothing = np.empty(0, np.uint8)
        return {
            threads: self._traffic_on(threads, 0, lambda: nothing) for threads in {1, self.threads}
        }

    def _traffic(self, read: int, written: int) -> float:
        """The seconds to read so many bytes, and to write so many into a fresh array."""
        fresh = partial(np.empty, written, np.uint8)
        # Python is slow to hand work to its threads, so for little data one alone is faster.
        return min(self._traffic_on(threads, read, fresh) for threads in {1, self.threads})

    def _traffic_on(self, threads: int, read: int, result: Run) -> float:
        sources = np.array_split(np.ones(read, np.uint8), threads)
        with ThreadPoolExecutor(threads) as pool:
            apply = pool.map if threads > 1 else map

            def move() -> None:
                list(apply(_move, sources, np.array_split(result(), threads)))

            return self.time(move)

    def _flops(self, dtype: str) -> float:
        matrix = self.random(MATRIX_SIDE**2, dtype, 0).reshape(MATRIX_SIDE, MATRIX_SIDE)
        product = matrix @ matrix
        return 2 * MATRIX_SIDE**3 / self.time(lambda: np.matmul(matrix, matrix, out=product))


def _settle() -> None:
    """The idle threads of BLAS and OpenMP spin for a while, and would slow what is timed next."""
    for _ in range(MOST_NAPS):
        before = time.process_time()
        time.sleep(SECONDS_A_NAP)
        if time.process_time() - before < SECONDS_A_NAP / 10:
            return


def _move(source: Array, result: Array) -> None:
    """Copies what fits, then reads the rest of the source or fills the rest of the result."""
    copied = min(len(source), len(result))
    result[:copied] = source[:copied]
    source[copied:].max(initial=0)
    result[copied:] = 1
