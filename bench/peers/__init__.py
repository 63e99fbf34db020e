"""The other ways to do each operation, one module a library.

A peer is a function of a case and its arrays. It returns the call to time, or None if it has no
way to do that case. Whatever depends only on shapes, masks or matrices is prepared outside the
timed call, and the result may be a view of a larger array: both favour the peer.
"""

from dataclasses import dataclass
from importlib import import_module

from bench.case import Case
from bench.machine import Array, Run


@dataclass(frozen=True)
class Peer:
    name: str
    function: str  # In this package. Its module loads only when the peer is measured.

    @property
    def is_compiled(self) -> bool:
        return self.function.startswith("torch_compile.")

    def prepare(self, case: Case, arrays: list[Array]) -> Run | None:
        module, function = self.function.split(".")
        run: Run | None = getattr(import_module(f"{__name__}.{module}"), function)(case, *arrays)
        return run


_CPU = {
    "convolve": [
        Peer("BLAS, Toeplitz matrix", "with_numpy.toeplitz"),
        Peer("PyTorch conv2d", "with_torch.conv2d"),
        Peer("SciPy fftconvolve", "with_scipy.fftconvolve"),
        Peer("OpenCV filter2D", "with_opencv.filter2d"),
    ],
    "weighted_sum": [
        Peer("NumPy einsum", "with_numpy.sum_by_einsum"),
        Peer("BLAS gemv", "with_numpy.sum_by_matmul"),
        Peer("PyTorch matmul", "with_torch.sum_by_matmul"),
    ],
    "dot": [
        Peer("NumPy matmul", "with_numpy.dot_by_matmul"),
        Peer("NumPy einsum", "with_numpy.dot_by_einsum"),
        Peer("PyTorch einsum", "with_torch.dot_by_einsum"),
    ],
    "match": [
        Peer("NumPy einsum on windows", "with_numpy.match_by_einsum"),
        Peer("OpenCV matchTemplate", "with_opencv.match_template"),
        Peer("PyTorch conv2d", "with_torch.match_by_conv2d"),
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
    ],
}

_GPU = {
    "convolve": [
        Peer("torch.compile, shifted sums", "torch_compile.convolve"),
        Peer("cuDNN", "with_torch.conv2d"),
        Peer("cuBLAS, Toeplitz matrix", "with_torch.toeplitz"),
        Peer("CuPy fftconvolve", "with_cupy.fftconvolve"),
    ],
    "weighted_sum": [
        Peer("torch.compile", "torch_compile.weighted_sum"),
        Peer("cuBLAS gemv", "with_torch.sum_by_matmul"),
    ],
    "dot": [
        Peer("torch.compile", "torch_compile.dot"),
        Peer("cuBLAS", "with_torch.dot_by_einsum"),
    ],
    "match": [
        Peer("torch.compile, unfolded windows", "torch_compile.match"),
        Peer("PyTorch grouped conv2d", "with_torch.match_by_conv2d"),
        Peer("cuFFT", "with_torch.match_by_fft"),
    ],
    "box": [
        Peer("torch.compile, separable", "torch_compile.box_by_shifts"),
        Peer("torch.compile, cumsum", "torch_compile.box_by_cumsum"),
        Peer("CuPy, separable", "with_cupy.box"),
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
    "track": [Peer("cuFFT, parabola", "motion.by_torch")],
}


def peers_of(case: Case, device: str) -> list[Peer]:
    return (_CPU if device == "cpu" else _GPU)[case.family]
