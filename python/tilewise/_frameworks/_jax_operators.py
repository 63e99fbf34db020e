"""The operations and their derivatives as one JAX primitive, which XLA runs as a custom call."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tilewise import _core, _derivatives, _motion
from tilewise._derivatives import RECORDS, Call
from tilewise._frameworks import _jax, _numpy, dtype_name, find_nvrtc, naming
from tilewise._frameworks._shared import READABLE
from tilewise._types import Array

_primitive = Primitive("tilewise")
_primitive.multiple_results = True

# Unless it is told to allow 64 bits, JAX would round float64. So that travels in this type's bits.
_CARRIER = np.dtype(np.complex64)


def call_operator(operation: str, arguments: tuple[Any, ...]) -> Any:
    """As `_core.run`."""
    count = len(RECORDS[operation].inputs)
    arrays, settings = arguments[:count], arguments[count:]
    is_cacheable = all(map(_is_concrete, arrays)) and all(map(_is_plain, settings))
    if is_cacheable and not _derivatives.has_lattice(operation):
        return _jitted(operation, *settings)(*arrays)
    return _trace(operation, arguments)


def _is_concrete(array: Array) -> bool:
    return array is None or type(array).__name__ == "ArrayImpl"


def _is_plain(setting: Any) -> bool:
    if type(setting) is tuple:
        return all(type(each) is int for each in setting)
    return setting is None or setting is ... or isinstance(setting, (int, float, str, type))


@functools.lru_cache(maxsize=256, typed=True)
def _jitted(operation: str, *settings: Any) -> Any:
    """Spares later calls the checks, which take as long as XLA's own part."""
    return jax.jit(lambda *arrays: _trace(operation, (*arrays, *settings)))


def _trace(operation: str, arguments: tuple[Any, ...]) -> Any:
    record = RECORDS[operation]
    count = len(record.inputs)
    first_keyword = count + len(record.options)
    keywords = dict(zip(record.keywords, arguments[first_keyword:], strict=True))
    if keywords.get("out") is not None:
        raise TypeError(
            f"{operation}: out is given, but JAX's arrays are immutable; use the result"
        )
    arrays: list[Array] = []
    for each, given in zip(record.inputs, arguments, strict=False):
        with naming(operation, each.name):
            is_absent = given is None and each.is_optional
            arrays.append(None if is_absent else _as_array(given, is_first=not arrays))
    outlines = [_outline(each) for each in arrays]
    _core.shapes(operation, (*outlines, *arguments[count:]))  # For its errors.
    _check_matrices(operation, arguments, outlines)

    options = zip(record.options, arguments[count:], strict=False)
    dtype, axis = keywords.get("dtype"), keywords.get("channel_axis")
    call = Call(
        operation,
        tuple(_derivatives.plain_option(operation, *each) for each in options),
        None if axis is ... else _derivatives.from_end(axis, arrays[0].ndim),
        None if dtype is None else dtype_name(dtype),
        None if keywords["device"] is None else str(keywords["device"]),
    )
    results = list(_JAX.run(call, arrays))
    if _derivatives.has_lattice(operation):
        results.append(_derivatives.lattice_of(call, [each and each[0] for each in outlines]))
    return results[0] if len(results) == 1 else tuple(results)


def _as_array(value: Array, is_first: bool) -> Array:
    if isinstance(value, jax.Array):
        _jax.check_real(value)
        return value if dtype_name(value.dtype) in READABLE else value.astype(jnp.float32)
    array = _numpy.describe(value, False)
    if is_first or jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype:
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
    return np.asarray(array, np.float64, order="C").view(_CARRIER)


def _outline(array: Array) -> Any:
    if array is None:
        return None
    return array.shape, np.float64 if array.dtype == _CARRIER else array.dtype


def _check_matrices(operation: str, arguments: tuple[Any, ...], outlines: list[Any]) -> None:
    """A matrix from the host that is not affine is an error now, where XLA would see only NaN."""
    if operation == "warp_affine" and not isinstance(arguments[1], jax.Array):
        none = np.empty((0, *[1] * (len(outlines[1][0]) - 2), *outlines[0][0]), np.float32)
        if outlines[1][0][-2] == 3 and none.ndim <= 10:
            *others, axis, _, _, _ = arguments[1:]
            axis = _derivatives.from_end(axis, len(outlines[0][0]))
            _core.run(operation, (none, *others, None if axis is ... else axis, None, None, None))


def _varying(aval: Any) -> frozenset[Any]:
    """The axes of `shard_map` along which an array differs."""
    return frozenset(aval.mat.varying if hasattr(aval, "mat") else aval.vma)


class _Jax:
    """A `_derivatives.Framework`."""

    @staticmethod
    def run(call: Call, arrays: Sequence[Array]) -> Sequence[Array]:
        given = [each for each in arrays if each is not None]
        varying = [_varying(jax.typeof(each)) for each in given]
        for place, axes in enumerate(varying):
            if lacking := tuple(frozenset.union(*varying) - axes):
                given[place] = jax.lax.pcast(given[place], lacking, to="varying")
        absent = tuple(each is None for each in arrays)
        results: Sequence[Array] = _primitive.bind(*given, call=call, absent=absent)
        return results

    @staticmethod
    def outline(shape: Sequence[Any], like: Array) -> Array:
        # JAX 0.11 crashes on an empty NumPy array that enters `shard_map` as a constant.
        return jnp.zeros((0, *shape), jnp.float32)


_JAX = _Jax()


def _with_gaps(operands: Sequence[Any], absent: Sequence[bool]) -> list[Any]:
    given = iter(operands)
    return [None if is_absent else next(given) for is_absent in absent]


def _foretell(*avals: Any, call: Call, absent: Sequence[bool]) -> list[Any]:
    results = _core.shapes(
        call.name, call.arguments(list(map(_outline, _with_gaps(avals, absent))))
    )
    for _, dtype in results:
        _jax.check_width(dtype, f"{call.operation}: ")
    whole = avals[0].sharding.update(spec=jax.sharding.PartitionSpec())
    return [
        avals[0].update(shape=shape, dtype=jnp.dtype(dtype), weak_type=False, sharding=whole)
        for shape, dtype in results
    ]


def _custom_call(*operands: Array, call: Call, absent: Sequence[bool], platform: str) -> Any:
    if call.device is not None and not call.device.startswith(platform):
        raise ValueError(
            f"{call.operation}: device is {call.device}, but this is compiled for {platform}; "
            "move the arrays with jax.device_put, and omit device"
        )
    if platform == "cuda":
        find_nvrtc()
    values = {
        each.name: _derivatives.flat_option(each, value)
        for each, value in zip(RECORDS[call.operation].options, call.options, strict=True)
    }
    values["absent"] = sum(each << i for i, each in enumerate(absent))
    values["channel_axis"] = call.channel_axis
    attributes = {
        name: value if isinstance(value, str) else np.array(value, np.float64, ndmin=1)
        for name, value in values.items()
        if value is not None
    }
    results = _foretell(*map(jax.typeof, operands), call=call, absent=absent)
    return jax.ffi.ffi_call("tilewise", results)(*operands, operation=call.name, **attributes)


@functools.partial(jax.jit, static_argnames=("call", "absent"))
def _compiled(*operands: Array, call: Call, absent: Sequence[bool]) -> Any:
    return _primitive.bind(*operands, call=call, absent=absent)


def _evaluate(*operands: Array, call: Call, absent: Sequence[bool]) -> Any:
    with jax.disable_jit(False):
        return _compiled(*operands, call=call, absent=absent)


def _push_forward(
    primals: Sequence[Array], changes: Sequence[Array], *, call: Call, absent: Sequence[bool]
) -> tuple[Any, Any]:
    if not _derivatives.is_differentiable(call.operation):
        raise _derivatives.not_differentiable(call.operation)
    [result] = _primitive.bind(*primals, call=call, absent=absent)
    terms = [
        _derivatives.tangent(_JAX, call, primals, place, change, dtype_name(result.dtype))
        for place, change in enumerate(changes)
        if type(change) is not ad.Zero and jnp.issubdtype(result.dtype, jnp.floating)
    ]
    if not terms:
        return [result], [ad.Zero(jax.typeof(result).to_tangent_aval())]
    return [result], [functools.reduce(operator.add, terms)]


def _transpose(
    gradients: Sequence[Array], *operands: Array, call: Call, absent: Sequence[bool]
) -> list[Any]:
    [place] = [i for i, each in enumerate(operands) if ad.is_undefined_primal(each)]
    arrays = [each.aval if i == place else each for i, each in enumerate(operands)]
    found: list[Any] = [None] * len(operands)
    if type(gradients[0]) is not ad.Zero:
        found[place] = _derivatives.adjoint(_JAX, call, arrays, place, gradients[0])
        if any(arrays[place].sharding.spec):  # A gradient must be sharded as its array is.
            found[place] = jax.sharding.reshard(found[place], arrays[place].sharding)
    return found


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, call: Call, absent: Sequence[bool]
) -> Any:
    pairs = zip(operands, axes, strict=True)
    moved = [each if axis is None else jnp.moveaxis(each, axis, 0) for each, axis in pairs]
    are_mapped = [axis is not None for axis in _with_gaps(axes, absent)]
    return _derivatives.batched(_JAX, jnp.broadcast_to, call, _with_gaps(moved, absent), are_mapped)


def _register() -> None:
    for platform, handler in _core.xla_handlers().items():
        jax.ffi.register_ffi_target("tilewise", handler, platform)
        lower = functools.partial(_custom_call, platform=platform.lower())
        mlir.register_lowering(_primitive, mlir.lower_fun(lower), platform.lower())
    _primitive.def_impl(_evaluate)
    _primitive.def_abstract_eval(_foretell)
    ad.primitive_jvps[_primitive] = _push_forward
    ad.primitive_transposes[_primitive] = _transpose
    batching.primitive_batchers[_primitive] = _batch
    for kind in (_motion.Field, _motion.Location):
        names = [each.name for each in dataclasses.fields(kind)]
        static = [name for name in names if name.startswith("_")]
        jax.tree_util.register_dataclass(kind, [n for n in names if n not in static], static)


_register()
