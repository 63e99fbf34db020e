"""PyTorch tensors. From PyTorch 2.10 on, the extension reads plain ones without `describe`."""

import sys
from collections.abc import Sequence

import torch
import torch.utils._python_dispatch
from torch.autograd import forward_ad

from tilewise import _core
from tilewise._frameworks._shared import (
    HOST,
    READABLE,
    Description,
    NeedsOperator,
    is_instance,
    lost,
    masked,
    not_real,
    not_writable_in_place,
    without_repeats,
)

_TYPES = {name: getattr(torch, name) for name in READABLE if hasattr(torch, name)}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}

# The extension leaves every tensor to `describe` while one of these may make `_is_followed` true.
forward_ad_names = vars(forward_ad)
dispatch_names = vars(torch.utils._python_dispatch)

_functorch = torch._C._functorch
_is_batched = getattr(_functorch, "is_legacy_batchedtensor", _functorch.is_batchedtensor)
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__


def _is_followed(tensor: torch.Tensor) -> bool:
    """Whether autograd, a transform, a trace or a mode would miss a plain call."""
    if type(tensor) not in _PLAIN and is_instance(tensor, "torch.masked.MaskedTensor"):
        raise masked("x.get_data().float().where(x.get_mask(), torch.nan)")
    return bool(
        _is_stand_in(tensor)
        or (tensor.requires_grad and torch.is_grad_enabled())
        or torch._C._is_tracing()
        or _is_in_mode()
        or (_has_duals() and _has_tangent(tensor))
    )


def is_eager(tensors: Sequence[torch.Tensor | None]) -> bool:
    """Whether nothing but autograd's reverse mode may follow a call on them."""
    is_transformed = torch._C._are_functorch_transforms_active()
    if is_transformed or torch._C._is_tracing() or _is_in_mode() or _has_duals():
        return False
    return not any(_is_stand_in(each) for each in tensors if each is not None)


def _is_stand_in(tensor: torch.Tensor) -> bool:
    """Whether only PyTorch's dispatcher can reach its values."""
    kind = type(tensor)
    if kind not in _PLAIN and getattr(kind, "__torch_dispatch__", None) is not _PLAIN_DISPATCH:
        return True
    is_wrapped = _functorch.is_functorch_wrapped_tensor(tensor)
    return bool(is_wrapped or _is_batched(tensor) or tensor.is_meta or tensor._is_zerotensor())


def _has_duals() -> bool:
    return bool(forward_ad_names.get("_current_level") != -1)


def _has_tangent(tensor: torch.Tensor) -> bool:
    """Below autograd, as in an operator's kernel, PyTorch must not be asked."""
    autograd = torch._C.DispatchKey.AutogradFunctionality
    is_below = torch._C._dispatch_tls_is_dispatch_key_excluded(autograd)
    return not is_below and forward_ad.unpack_dual(tensor).tangent is not None


def _is_in_mode() -> bool:
    if dispatch_names.get("_is_in_torch_dispatch_mode") is False:
        return False
    before_dispatch = getattr(torch._ops, "_len_torch_dispatch_stack_pre_dispatch", int)
    return bool(torch._C._len_torch_dispatch_stack() or before_dispatch())


def refuse_loss(tensor: torch.Tensor) -> None:
    if _is_followed(tensor):
        raise ValueError(lost("its .detach()"))


def describe(tensor: torch.Tensor, writable: bool) -> Description:
    if writable:
        refuse_loss(tensor)
    elif _is_followed(tensor):
        raise NeedsOperator("torch")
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
        raise NeedsOperator("torch")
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
