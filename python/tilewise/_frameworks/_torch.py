"""PyTorch tensors. From PyTorch 2.10 on, the extension reads plain ones without `describe`."""

import sys

import torch
import torch.utils._python_dispatch
from torch.autograd import forward_ad

from tilewise import _core
from tilewise._frameworks._shared import (
    HOST,
    READABLE,
    Description,
    is_instance,
    masked,
    not_real,
    not_writable_in_place,
    without_repeats,
)

_TYPES = {name: getattr(torch, name) for name in READABLE if hasattr(torch, name)}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}

# The extension leaves every tensor to `describe` while one of these may make `refuse_loss` raise.
forward_ad_names = vars(forward_ad)
dispatch_names = vars(torch.utils._python_dispatch)

_is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor
_OUTSIDE_FUNC = "call tilewise outside it, on the whole batch"


def refuse_loss(tensor: torch.Tensor) -> None:
    is_special = type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter
    # A trace would record the allocation of the result, and nothing that fills it.
    if (
        torch._C._is_tracing()
        or _is_in_make_fx()
        or (is_special and is_instance(tensor, "torch.fx.Proxy"))
    ):
        raise TypeError(
            "is being traced, and the trace would miss this call; "
            "make the call inside a torch.library.custom_op"
        )
    if _is_wrapped(tensor):
        raise TypeError(f"belongs to a transform of torch.func; {_OUTSIDE_FUNC}")
    if is_special and is_instance(tensor, "torch.masked.MaskedTensor"):
        raise masked("x.get_data().float().where(x.get_mask(), torch.nan)")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError("needs a gradient, which tilewise does not compute; pass its .detach()")
    if (
        forward_ad_names.get("_current_level") != -1
        and forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise ValueError("has a tangent, which tilewise does not carry on; pass its .detach()")


def _is_in_make_fx() -> bool:
    if dispatch_names.get("_is_in_torch_dispatch_mode") is False:
        return False
    make_fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(make_fx and make_fx.get_innermost_proxy_mode())


def describe(tensor: torch.Tensor, writable: bool) -> Description:
    refuse_loss(tensor)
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
        # Autograd then notices if it had saved the tensor's old values.
        torch.autograd.graph.increment_version(tensor)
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
    # A transform or a mode may hand out a stand-in, though the call's own tensors are plain.
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        address = 0
    if not address and tensor.numel():
        raise TypeError(f"PyTorch gives the result no memory in this transform; {_OUTSIDE_FUNC}")
    return tensor, address


def current_stream(gpu: int) -> int:
    # torch.cuda.current_stream builds a Stream object, which takes as long as a kernel launch.
    stream: int = torch._C._cuda_getCurrentRawStream(gpu)
    return stream


def windows(images: torch.Tensor, shape: tuple[int, ...], step: tuple[int, ...]) -> torch.Tensor:
    return images.unfold(-2, shape[2], step[0]).unfold(-2, shape[3], step[1])


if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    note_writes = torch._C._increment_version
    _core.read_tensors_directly(torch.Tensor, sys.modules[__name__])
