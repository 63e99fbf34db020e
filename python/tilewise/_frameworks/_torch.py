"""PyTorch tensors. From PyTorch 2.10 on, the extension reads plain ones without `describe`."""

import sys

import torch

from tilewise import _core
from tilewise._frameworks._shared import (
    HOST,
    READABLE,
    Description,
    not_real,
    not_writable_in_place,
    without_repeats,
)

_TYPES = {name: getattr(torch, name) for name in READABLE if hasattr(torch, name)}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}

# Autograd then notices if it had saved the tensor's old values.
note_write = torch.autograd.graph.increment_version


def describe(tensor: torch.Tensor, writable: bool) -> Description:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError("needs a gradient, which tilewise does not compute; pass its .detach()")
    if tensor.is_cuda:
        gpu = tensor.get_device()
    elif tensor.is_cpu:
        gpu = HOST
    else:
        raise ValueError(f"is on the device {tensor.device}; move it to the CPU or an NVIDIA GPU")
    try:
        address, shape, strides = tensor.data_ptr(), tensor.shape, tensor.stride()
    except RuntimeError as error:
        raise TypeError(f"must be a plain dense tensor: {error}") from error

    dtype = tensor.dtype
    name = _NAMES.get(dtype)
    # A lazily negated view holds its values with the other sign.
    if name is None or tensor.is_neg() or address % dtype.itemsize:
        if writable:
            raise not_writable_in_place()
        return describe(_converted(tensor), writable)
    if writable:
        note_write(tensor)
    return tensor, address, name, gpu, shape, strides


def _converted(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype not in _NAMES and not tensor.is_floating_point():
        raise not_real(tensor.dtype)
    dtype = tensor.dtype if tensor.dtype in _NAMES else torch.float32
    once = without_repeats(tensor.detach(), tensor.stride())
    return torch.empty(once.shape, dtype=dtype, device=once.device).copy_(once).expand(tensor.shape)


def empty(like: torch.Tensor, shape: tuple[int, ...], dtype: str) -> tuple[torch.Tensor, int]:
    try:  # PyTorch parses `size` sooner by name than by position.
        tensor = torch.empty(size=shape, dtype=_TYPES[dtype], device=like.device)
    except RuntimeError as error:
        # Only on the GPU does a lack of memory have a type of its own.
        if like.is_cpu or isinstance(error, torch.cuda.OutOfMemoryError):
            raise MemoryError(str(error)) from error
        raise
    return tensor, tensor.data_ptr()


def current_stream(gpu: int) -> int:
    # torch.cuda.current_stream builds a Stream object, which takes as long as a kernel launch.
    stream: int = torch._C._cuda_getCurrentRawStream(gpu)
    return stream


def windows(images: torch.Tensor, shape: tuple[int, ...], step: tuple[int, ...]) -> torch.Tensor:
    return images.unfold(-2, shape[2], step[0]).unfold(-2, shape[3], step[1])


if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    _core.read_tensors_directly(torch.Tensor, sys.modules[__name__])
