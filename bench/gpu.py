"""A GPU as a Machine, with PyTorch arrays. CuPy runs the kernels that measure its ceilings."""

import statistics
import time
from typing import Any

import torch

from bench.case import Shape
from bench.machine import Array, Ceilings, Run, integer_limit

# Reading this much empties L2, and keeps the GPU busy while the host queues the timed call.
# A write would leave dirty lines, whose eviction the timed call would pay for.
FLUSH_BYTES = 1 << 30
HOST_SECONDS_A_FLUSH = 250e-6
MOST_FLUSHES = 8
COPY_BYTES = 1 << 31
SECONDS_A_TIMING = 0.03
FMA_CHAINS, FMA_STEPS = 8, 16384

CEILING_KERNELS = f"""
extern "C" __global__ void empty() {{}}

template <class T>
__device__ void multiply_add(T* out) {{
  T chains[{FMA_CHAINS}];
  const T factor = out[0];
  for (int i = 0; i < {FMA_CHAINS}; ++i) chains[i] = T(threadIdx.x + i);
#pragma unroll 64
  for (int step = 0; step < {FMA_STEPS}; ++step) {{
#pragma unroll
    for (int i = 0; i < {FMA_CHAINS}; ++i) chains[i] = chains[i] * factor + T(0.25);
  }}
  T total = 0;
  for (int i = 0; i < {FMA_CHAINS}; ++i) total += chains[i];
  out[1 + blockIdx.x * blockDim.x + threadIdx.x] = total;
}}

extern "C" __global__ void multiply_add_float32(float* out) {{ multiply_add(out); }}
extern "C" __global__ void multiply_add_float64(double* out) {{ multiply_add(out); }}
"""


class Gpu:
    xp: Any = torch

    def __init__(self, device: str = "cuda") -> None:
        self.device = device
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True

    def random(self, count: int, dtype: str, seed: int) -> Array:
        if dtype == "uint16":  # PyTorch has few kernels for this type.
            return self.random(count, "int16", seed).view(torch.uint16)
        generator = torch.Generator(self.device).manual_seed(seed)
        values = torch.empty(count, dtype=getattr(torch, dtype), device=self.device)
        if "int" in dtype:
            return values.random_(0, integer_limit(dtype), generator=generator)
        return values.uniform_(-1, 1, generator=generator)

    def strided(self, flat: Array, shape: Shape, strides: Shape) -> Array:
        return flat.as_strided(shape, strides)

    def gather(self, array: Array, index: tuple[Array, ...]) -> Array:
        array = array if isinstance(array, torch.Tensor) else torch.from_dlpack(array)
        return (array.view(torch.int16) if array.dtype == torch.uint16 else array)[index].double()

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def time(self, run: Run, is_quick: bool = False) -> float:
        """Times work on the default stream, which PyTorch and CuPy share."""
        start = time.perf_counter()
        run()
        flushes = min(1 + int((time.perf_counter() - start) / HOST_SECONDS_A_FLUSH), MOST_FLUSHES)
        (first,) = self._time_runs(run, 1, flushes)
        count = min(11 if is_quick else 41, int(SECONDS_A_TIMING / first))
        return statistics.median(self._time_runs(run, max(3, count), flushes))

    def ceilings(self) -> Ceilings:
        import cupy

        kernels = cupy.RawModule(code=CEILING_KERNELS)
        threads = 256
        blocks = 32 * torch.cuda.get_device_properties(self.device).multi_processor_count

        def flops(dtype: str) -> float:
            kernel = kernels.get_function(f"multiply_add_{dtype}")
            out = cupy.from_dlpack(self.random(1 + blocks * threads, dtype, 0))
            seconds = self.time(lambda: kernel((blocks,), (threads,), (out,)))
            return 2 * FMA_CHAINS * FMA_STEPS * blocks * threads / seconds

        source = self.random(COPY_BYTES // 4, "float32", 0)
        copy = torch.empty_like(source)
        empty = kernels.get_function("empty")
        # The arithmetic comes first, and raises an idle card's clock for the rest.
        float64_flops, float32_flops = flops("float64"), flops("float32")
        return Ceilings(
            2 * COPY_BYTES / self.time(lambda: copy.copy_(source)),
            float32_flops,
            float64_flops,
            self.time(lambda: empty((1,), (32,), ())),
        )

    def name(self) -> str:
        return str(torch.cuda.get_device_name(self.device))

    def _time_runs(self, run: Run, count: int, flushes: int) -> list[float]:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        flush = torch.ones(FLUSH_BYTES // 4, device=self.device)
        for start, stop in events:
            for _ in range(flushes):
                flush.sum()
            start.record()
            run()
            stop.record()
        self.synchronize()
        return [start.elapsed_time(stop) / 1e3 for start, stop in events]
