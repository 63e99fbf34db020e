"""The other ways to do each operation, one module a library.

A peer is a function of a case and its arrays. It returns the call to time, or None if it has no
way to do that case. Whatever depends only on shapes, masks or matrices is prepared outside the
timed call, except a mask's Fourier transform, and the result may be a view of a larger array: both
favour the peer.
"""

import math
from dataclasses import dataclass
from importlib import import_module

from bench.case import NARROW_TYPES, Case
from bench.machine import Array, Run


@dataclass(frozen=True)
class Peer:
    name: str
    function: str  # In this package. Its module loads only when the peer is measured.
    # Beyond so many terms an output or in all, it is far from the fastest, and would take seconds.
    most_terms: float = math.inf
    most_work: float = math.inf
    # It takes images of these types to the same. Other narrow results cost it a conversion.
    narrow_types: tuple[str, ...] = ()

    @property
    def is_compiled(self) -> bool:
        return self.function.startswith("torch_compile.")

    @property
    def library(self) -> str:
        """What a process must load for it on a GPU."""
        return self.name.split()[0].strip(",")

    def suits(self, case: Case) -> bool:
        work = case.terms * math.prod(case.result.shape)
        return case.terms <= self.most_terms and work <= self.most_work

    def prepare(self, case: Case, arrays: list[Array]) -> Run | None:
        """Takes a planar case. The result may lie in memory in any order."""
        module, name = self.function.split(".")
        function = getattr(import_module(f"{__name__}.{module}"), name)
        dtype = case.result.dtype
        keeps_type = dtype in self.narrow_types and dtype == case.operands[0].dtype
        if not case.is_narrow or keeps_type or self.is_compiled:
            return function(case, *arrays)
        from bench.peers.with_torch import narrowed

        run = function(case.widened, *arrays)
        return run and (lambda: narrowed(run(), dtype))


_CPU = {
    "convolve": [
        Peer("BLAS, Toeplitz matrix", "with_numpy.toeplitz", most_terms=128),
        Peer("PyTorch conv2d", "with_torch.conv2d", 1024, 8e8),
        Peer("PyTorch FFT", "with_torch.convolve_by_fft"),
        Peer("SciPy fftconvolve", "with_scipy.fftconvolve"),
        Peer("SciPy oaconvolve", "with_scipy.oaconvolve"),
        Peer("OpenCV filter2D", "with_opencv.filter2d"),
    ],
    "gaussian": [
        Peer("OpenCV GaussianBlur", "with_opencv.gaussian_blur"),
        Peer("SciPy gaussian_filter", "with_scipy.gaussian_filter"),
        Peer("PyTorch FFT", "with_torch.gaussian_by_fft"),
    ],
    "weighted_sum": [
        Peer("NumPy einsum", "with_numpy.sum_by_einsum", most_work=3e8),
        Peer("BLAS", "with_numpy.sum_by_matmul"),
        Peer("PyTorch matmul", "with_torch.sum_by_matmul"),
    ],
    "dot": [
        Peer("NumPy matmul", "with_numpy.dot_by_matmul"),
        Peer("NumPy einsum", "with_numpy.dot_by_einsum", most_work=3e8),
        Peer("PyTorch", "with_torch.dot"),
    ],
    "match": [
        Peer("NumPy einsum on windows", "with_numpy.match_by_einsum", most_work=1e8),
        Peer("OpenCV matchTemplate", "with_opencv.match_template"),
        Peer("PyTorch conv2d", "with_torch.match_by_conv2d", 4096, 8e8),
        Peer("PyTorch FFT", "with_torch.match_by_fft"),
        Peer("PyTorch, a shift at a time", "with_torch.match_by_shifts"),
    ],
    "box": [
        Peer("OpenCV boxFilter", "with_opencv.box_filter"),
        Peer("PyTorch cumsum", "with_torch.box_by_cumsum"),
    ],
    "affine_grid": [
        Peer("NumPy matmul", "with_numpy.grid_by_matmul"),
        Peer("NumPy broadcast sum", "with_numpy.grid_by_sum"),
        Peer("PyTorch affine_grid", "with_torch.affine_grid"),
    ],
    "remap": [
        Peer("OpenCV remap", "with_opencv.remap"),
        Peer("PyTorch grid_sample", "with_torch.remap"),
    ],
    "warp_affine": [
        Peer("OpenCV warpAffine", "with_opencv.warp_affine"),
        Peer("PyTorch grid_sample", "with_torch.warp_affine"),
    ],
    "locate": [Peer("OpenCV matchTemplate, parabola", "motion.by_opencv")],
    "track": [
        Peer("OpenPIV, single pass", "motion.by_openpiv"),
        Peer("OpenCV matchTemplate, parabola", "motion.by_opencv"),
        Peer("OpenCV DIS, medium", "motion.by_dis"),
    ],
    "align": [
        Peer("PyTorch FFT, whole pixels", "motion.align_by_fft"),
        Peer("OpenCV phaseCorrelate", "motion.align_by_opencv"),
    ],
}

_GPU = {
    "convolve": [
        Peer("torch.compile, shifted sums", "torch_compile.convolve", most_terms=81),
        Peer("cuDNN", "with_torch.conv2d", 1024, 3e10),
        Peer("cuBLAS, Toeplitz matrix", "with_torch.toeplitz", most_terms=128),
        Peer("cuFFT", "with_torch.convolve_by_fft"),
        Peer("CuPy fftconvolve", "with_cupy.fftconvolve", most_terms=128),
        Peer("CuPy correlate1d", "with_cupy.correlate1d", most_terms=1024),
    ],
    "gaussian": [
        Peer("CuPy gaussian_filter", "with_cupy.gaussian_filter"),
        Peer("cuFFT", "with_torch.gaussian_by_fft"),
        Peer("torch.compile, separable", "torch_compile.gaussian", most_terms=17**2),
    ],
    "weighted_sum": [
        Peer("torch.compile", "torch_compile.weighted_sum", most_work=2e9),
        Peer("cuBLAS", "with_torch.sum_by_matmul"),
    ],
    "dot": [
        Peer("torch.compile", "torch_compile.dot", most_work=2e9),
        Peer("cuBLAS", "with_torch.dot"),
    ],
    "match": [
        Peer("torch.compile, unfolded windows", "torch_compile.match", 1024, 5e9),
        Peer("PyTorch grouped conv2d", "with_torch.match_by_conv2d", 1024, 5e9),
        Peer("cuFFT", "with_torch.match_by_fft"),
        Peer("cuFFT, also for the windows' sums", "with_torch.match_all_by_fft"),
    ],
    "box": [
        Peer("torch.compile, separable", "torch_compile.box_by_shifts"),
        Peer("torch.compile, cumsum", "torch_compile.box_by_cumsum"),
        Peer("CuPy, separable", "with_cupy.box"),
        Peer("PyTorch cumsum", "with_torch.box_by_cumsum", most_work=1e8),
    ],
    "affine_grid": [
        Peer("torch.compile", "torch_compile.affine_grid"),
        Peer("PyTorch affine_grid", "with_torch.affine_grid"),
    ],
    "remap": [Peer("PyTorch grid_sample", "with_torch.remap")],
    "warp_affine": [
        Peer("torch.compile", "torch_compile.warp_affine"),
        Peer("PyTorch grid_sample", "with_torch.warp_affine"),
        Peer("CuPy affine_transform", "with_cupy.affine_transform"),
        Peer("NPP", "with_npp.warp_affine"),
    ],
    "locate": [Peer("cuFFT, parabola", "motion.by_torch")],
    "track": [
        Peer("cuFFT, parabola", "motion.by_torch"),
        Peer("cuFFT, one pass, whole pixels", "motion.track_by_fft"),
    ],
    "align": [Peer("cuFFT, whole pixels", "motion.align_by_fft")],
}

# For interleaved colours, narrow results, and the operations that only such libraries have.
_OPENCV = Peer("OpenCV", "photos.by_opencv", narrow_types=NARROW_TYPES[:3])
_PILLOW = Peer("Pillow", "photos.by_pillow", narrow_types=("uint8",))
_DEPTHWISE = Peer("PyTorch conv2d", "with_torch.depthwise", 1024, narrow_types=("float16",))
_PLANAR = Peer("PyTorch conv2d, on planes", "with_torch.depthwise_on_planes", 1024)
_INTERPOLATE = Peer("PyTorch interpolate", "with_torch.resize", narrow_types=("uint8", "float16"))
_PICTURES = {
    "cpu": {
        "convolve": [_OPENCV, _PILLOW, _DEPTHWISE, _PLANAR],
        "gaussian": [_OPENCV, _DEPTHWISE],
        "box": [_OPENCV, _PILLOW],
        "remap": [_OPENCV, *_GPU["remap"]],
        "warp_affine": [_OPENCV, _PILLOW, Peer("PyTorch grid_sample", "with_torch.warp_affine")],
        "warp_perspective": [_OPENCV, _PILLOW],
        "resize": [_OPENCV, _PILLOW, _INTERPOLATE],
    },
    "cuda": {
        "convolve": [_GPU["convolve"][0], _DEPTHWISE, _PLANAR],
        "gaussian": [_DEPTHWISE, _PLANAR],
        "box": [_DEPTHWISE, _PLANAR],
        "remap": _GPU["remap"],
        "warp_affine": _GPU["warp_affine"][:2],
        "resize": [_INTERPOLATE],
    },
}

_TRAINING = {
    "convolve": [Peer("PyTorch conv2d", "training.conv2d")],
    "remap": [Peer("PyTorch grid_sample", "training.remap")],
    "warp_affine": [Peer("PyTorch grid_sample", "training.warp_affine")],
}


def peers_of(case: Case, device: str) -> list[Peer]:
    table = _CPU if device == "cpu" else _GPU
    if case.with_gradients:
        table = _TRAINING
    elif case.is_interleaved or case.is_narrow or case.family not in table:
        table = _PICTURES[device]
    return [peer for peer in table.get(case.family, []) if peer.suits(case)]
