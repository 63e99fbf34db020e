"""JAX arrays. JAX shows no stream, so the host waits for the inputs and for the result."""

import jax
import jax.numpy as jnp
import numpy as np

from tilewise._frameworks import dtype_name
from tilewise._frameworks._shared import HOST, READABLE, Description, not_real

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def describe(array: jax.Array, writable: bool) -> Description:
    if writable:
        raise TypeError("is a JAX array, and those are immutable; use the result instead")
    if isinstance(array, jax.core.Tracer):
        raise TypeError("is being traced; under jit, call tilewise through jax.pure_callback")
    if len(array.devices()) != 1:
        raise ValueError(f"is spread over {len(array.devices())} devices; pass one shard at a time")
    if jnp.issubdtype(array.dtype, jax.dtypes.extended) or jnp.iscomplexobj(array):
        raise not_real(array.dtype)
    if dtype_name(array.dtype) not in READABLE:
        with jax.ensure_compile_time_eval():
            array = array.astype(jnp.float32)
    kind, index = array.__dlpack_device__()
    if kind not in (_DLPACK_CPU, _DLPACK_CUDA):
        raise ValueError(f"is on the device {array.device}; move it to the CPU or an NVIDIA GPU")
    gpu = index if kind == _DLPACK_CUDA else HOST
    return array, _address(array), dtype_name(array.dtype), gpu, array.shape, _strides(array)


def _address(array: jax.Array) -> int:
    return int(array.block_until_ready().unsafe_buffer_pointer())


def _strides(array: jax.Array) -> tuple[int, ...]:
    strides, step = [0] * array.ndim, 1
    for axis in reversed(array.format.layout.major_to_minor):
        strides[axis] = step
        step *= array.shape[axis]
    return tuple(strides)


def empty(like: jax.Array, shape: tuple[int, ...], dtype: str) -> tuple[jax.Array, int]:
    """Return a new array, which the library may write because nothing else has seen it yet."""
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"JAX would narrow the {dtype} result; pass a 32-bit dtype, "
            "or call jax.config.update('jax_enable_x64', True)"
        )
    try:
        with jax.ensure_compile_time_eval():
            array = jnp.empty(shape, dtype, device=next(iter(like.devices())))
        return array, _address(array)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise MemoryError(str(error)) from error
        raise


def current_stream(gpu: int) -> None:
    return None


def windows(images: jax.Array, shape: tuple[int, ...], step: tuple[int, ...]) -> jax.Array:
    ny, nx, rows, columns = shape
    y = np.add.outer(np.arange(ny) * step[0], np.arange(rows))
    x = np.add.outer(np.arange(nx) * step[1], np.arange(columns))
    return images[..., y[:, None, :, None], x[None, :, None, :]]
