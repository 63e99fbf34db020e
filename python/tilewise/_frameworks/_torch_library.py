"""Each operation and derivative as an operator in `torch.ops.tilewise`, made from its record.

An operator's own autograd kernel has its derivatives, as those of PyTorch's operators have. So they
are there under every transform and compiler. A Function around the operator would be lost in a
trace, and `register_autograd` has neither forward mode nor `torch.func`.
"""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.autograd.function import _SingleLevelFunction

from tilewise import _core, _derivatives
from tilewise._derivatives import RECORDS, Call
from tilewise._frameworks import _torch_schemas, check_version, dtype_name
from tilewise._frameworks._torch import is_eager
from tilewise._frameworks._torch_shapes import fake_results
from tilewise._types import Array

check_version("torch", (2, 5), " for gradients and traces")

_library = torch.library.Library("tilewise", "DEF")


def run(call: Call, tensors: Sequence[Array]) -> Any:
    """Where nothing else looks on, this skips the dispatcher, which takes longer than a kernel."""
    if torch.compiler.is_dynamo_compiling() or not is_eager(tensors):
        return _dispatch(call, tensors)
    return _Differentiated.apply(lambda: _compute(call, tensors), call, *tensors)


def _dispatch(call: Call, tensors: Sequence[Array]) -> Any:
    overload = _OPERATORS[call.operation, call.kind, call.by]
    return overload(*tensors, *_torch_schemas.flat_arguments(call))


def _compute(call: Call, tensors: Sequence[Array]) -> Any:
    plain = [each.detach() if getattr(each, "requires_grad", False) else each for each in tensors]
    results = _core.run(call.name, call.arguments(plain))
    return results[: len(RECORDS[call.name].results)] if isinstance(results, tuple) else results


class _Dispatched:
    """A `_derivatives.Framework` whose calls PyTorch sees."""

    def run(self, call: Call, arrays: Sequence[Array]) -> Sequence[Array]:
        results = _dispatch(call, arrays)
        return results if isinstance(results, tuple) else (results,)

    def outline(self, shape: Sequence[Any], like: Array) -> Array:
        return torch.empty((0, *shape), dtype=torch.float32, device=like.device)


class _Direct:
    """One for an ordinary backward pass."""

    def run(self, call: Call, arrays: Sequence[Array]) -> Sequence[Array]:
        return (_compute(call, arrays),)

    def outline(self, shape: Sequence[Any], like: Array) -> Array:
        return np.empty((0, *shape))


class _Like(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device


class _Differentiated(_SingleLevelFunction):  # type: ignore[misc]
    """Takes a function that computes the results, their Call, and its tensors.

    An ordinary Function would hand the call to the transforms, which have just handed it to us.
    """

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @staticmethod
    def forward(context: Any, compute: Any, call: Call, *tensors: Array) -> Any:
        results = compute()
        context.set_materialize_grads(False)
        context.call, context.dtype = call, getattr(results, "dtype", None)
        context.wanted = {
            place: _Like(each.shape, each.dtype, each.device)
            for place, each in enumerate(tensors)
            if context.needs_input_grad[2 + place]
        }
        read = _derivatives.places_read(call, len(tensors), context.wanted)
        context.save_for_backward(*[each if i in read else None for i, each in enumerate(tensors)])
        context.save_for_forward(*tensors)
        return results

    @staticmethod
    def backward(context: Any, *gradients: Array) -> tuple[Array, ...]:
        call, saved = context.call, context.saved_tensors
        found: list[Array] = [None] * len(saved)
        for gradient in [each for each in gradients if each is not None][:1]:
            is_seen = torch.is_grad_enabled() or torch.compiler.is_dynamo_compiling()
            framework = _Dispatched() if is_seen or not is_eager([gradient, *saved]) else _Direct()
            arrays = [context.wanted.get(i) if x is None else x for i, x in enumerate(saved)]
            for place, like in context.wanted.items():
                if _derivatives.is_differentiable(call.operation):
                    own = _derivatives.adjoint(framework, call, arrays, place, gradient)
                else:  # A compiler traces this whether or not it will ever run.
                    own = torch.ops.tilewise.refuse_gradient(gradient, like.shape, call.operation)
                found[place] = own.to(like.device, like.dtype)
        return None, None, *found

    @staticmethod
    def jvp(context: Any, _compute: None, _call: None, *changes: Array) -> Array:
        call = context.call
        if not _derivatives.is_differentiable(call.operation):
            raise _derivatives.not_differentiable(call.operation)
        if not context.dtype.is_floating_point:
            return None
        # The transforms around this one still follow their own tangents.
        with _set_fwd_grad_enabled(True):
            arrays = [torch._unpack_dual(each, 0)[0] for each in context.saved_tensors]
            dtype = dtype_name(context.dtype)
            terms = [
                _derivatives.tangent(_Dispatched(), call, arrays, place, change, dtype)
                for place, change in enumerate(changes)
                if change is not None
            ]
            return functools.reduce(operator.add, terms)


class _Operator:
    def __init__(self, family: Call) -> None:
        self.split = functools.partial(_torch_schemas.split, family)
        name = family.name
        _library.define(_torch_schemas.schema(family), tags=[torch.Tag.pt2_compliant_tag])
        self.overload = getattr(torch.ops.tilewise, name).default
        _library.impl(name, self.compute, "CompositeExplicitAutograd")
        _library.impl(name, self.differentiate, "Autograd", with_keyset=True)
        torch.library.register_fake(self.overload, self.foretell, lib=_library)
        torch.library.register_vmap(self.overload, self.batch, lib=_library)

    def compute(self, *arguments: Any) -> Any:
        call, tensors = self.split(arguments)
        return _compute(call, [None if each is None else each.detach() for each in tensors])

    def foretell(self, *arguments: Any) -> Any:
        results = fake_results(*self.split(arguments))
        return results[0] if len(results) == 1 else tuple(results)

    def differentiate(self, keys: Any, *arguments: Any) -> Any:
        call, tensors = self.split(arguments)
        modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        if not any(modes) and is_eager(tensors):  # As in a compiled program that trains.
            return _compute(call, tensors)

        def compute() -> Any:
            with contextlib.ExitStack() as stack:
                if torch._C._are_functorch_transforms_active():
                    # A Function turns off the modes of the outer transforms too.
                    stack.enter_context(torch.set_grad_enabled(modes[0]))
                    stack.enter_context(_set_fwd_grad_enabled(modes[1]))
                stack.enter_context(torch._C._AutoDispatchBelowAutograd())
                return self.overload.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

        with enable_single_level_autograd_function():
            return _Differentiated.apply(compute, call, *tensors)

    def batch(self, _: Any, axes: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        call, tensors = self.split(arguments)
        pairs = list(zip(tensors, axes, strict=False))
        moved = [each if axis is None else each.movedim(axis, 0) for each, axis in pairs]
        are_mapped = [axis is not None for _, axis in pairs]
        results, found = _derivatives.batched(
            _Dispatched(), torch.broadcast_to, call, moved, are_mapped
        )
        return (results[0], found[0]) if len(results) == 1 else (tuple(results), tuple(found))


def _refuse_gradient(gradient: Array, shape: Sequence[int], operation: str) -> Array:
    raise _derivatives.not_differentiable(operation)


_library.define("refuse_gradient(Tensor gradient, SymInt[] shape, str operation) -> Tensor")
_library.impl("refuse_gradient", _refuse_gradient, "CompositeExplicitAutograd")
torch.library.register_fake(
    "tilewise::refuse_gradient", lambda like, shape, _: like.new_empty(shape), lib=_library
)
_OPERATORS = {
    (operation, kind, by): _Operator(Call(operation, (), kind=kind, by=by)).overload
    for operation, kind, by in _derivatives.NAMES
    if operation != "windows"
}
