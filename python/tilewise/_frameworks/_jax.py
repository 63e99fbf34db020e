"""JAX arrays. Traced ones, and those on a GPU, go to the primitive, which runs on XLA's stream.

No array on the host is made by a computation of JAX. Inside a host callback, that would queue
behind the computations which wait for the callback.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from tilewise._frameworks import _numpy, dtype_name
from tilewise._frameworks._shared import HOST, READABLE, Description, NeedsOperator, lost, not_real
from tilewise._types import DType

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_LAYOUT = "layout" if jax.__version_info__ >= (0, 7) else "device_local_layout"

# JAX takes host memory with this alignment as it is.
_ALIGNMENT = 64


def refuse_loss(array: jax.Array) -> None:
    if isinstance(array, jax.core.Tracer):
        raise TypeError(lost("a value that is not traced"))


def check_real(array: jax.Array) -> None:
    if jnp.issubdtype(array.dtype, jax.dtypes.extended) or jnp.iscomplexobj(array):
        raise not_real(array.dtype)


def check_width(dtype: str, prefix: str = "") -> None:
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise TypeError(
            f"{prefix}JAX would narrow the {dtype} result; pass a 32-bit dtype, "
            "or call jax.config.update('jax_enable_x64', True)"
        )


def describe(array: jax.Array, writable: bool) -> Description:
    if writable:
        raise TypeError("is a JAX array, and those are immutable; use the result instead")
    if isinstance(array, jax.core.Tracer):
        raise NeedsOperator("jax")
    if len(array.devices()) != 1:
        raise ValueError(f"is spread over {len(array.devices())} devices; pass one shard at a time")
    if dtype_name(array.dtype) not in READABLE:
        check_real(array)
        array = _as_float32(array)
    kind, index = array.__dlpack_device__()
    if kind not in (_DLPACK_CPU, _DLPACK_CUDA):
        raise ValueError(f"is on the device {array.device}; move it to the CPU or an NVIDIA GPU")
    gpu = index if kind == _DLPACK_CUDA else HOST
    return array, _address(array), dtype_name(array.dtype), gpu, array.shape, _strides(array)


def _device(array: jax.Array) -> jax.Device:
    return next(iter(array.devices()))


def _is_on_host(array: jax.Array) -> bool:
    if isinstance(array, jax.core.Tracer) or len(array.devices()) != 1:
        return False
    return bool(_device(array).platform == "cpu")


def is_on_one_gpu(array: jax.Array) -> bool:
    return len(array.devices()) == 1 and bool(_device(array).platform == "gpu")


def _host_array(
    like: jax.Array, shape: tuple[int, ...], dtype: DType, values: NDArray[Any] | None = None
) -> jax.Array:
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    aligned: NDArray[Any] = np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    if values is not None:
        aligned[...] = values
    # `device_put` takes four times as long.
    with jax.ensure_compile_time_eval(), jax.transfer_guard_host_to_device("allow"):
        return jax.make_array_from_callback(shape, _sharding_on(_device(like)), lambda _: aligned)


@functools.cache
def _sharding_on(device: jax.Device) -> jax.sharding.Sharding:
    return jax.device_put(np.empty(0, np.uint8), device).sharding


def _as_float32(array: jax.Array) -> jax.Array:
    if _is_on_host(array):
        return _host_array(array, array.shape, np.float32, np.asarray(array))
    with jax.ensure_compile_time_eval():
        return array.astype(jnp.float32)


def _address(array: jax.Array) -> int:
    return int(array.block_until_ready().unsafe_buffer_pointer())


def _strides(array: jax.Array) -> tuple[int, ...]:
    strides, step = [0] * array.ndim, 1
    for axis in reversed(getattr(array.format, _LAYOUT).major_to_minor):
        strides[axis] = step
        step *= array.shape[axis]
    return tuple(strides)


def empty(like: jax.Array, shape: tuple[int, ...], dtype: str) -> tuple[jax.Array, int]:
    """Return a new array, which the library may write because nothing else has seen it yet."""
    check_width(dtype)
    try:
        if _is_on_host(like):
            array = _host_array(like, shape, dtype)
        else:
            with jax.ensure_compile_time_eval():
                array = jnp.empty(shape, dtype, device=_device(like))
        return array, _address(array)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise MemoryError(str(error)) from error
        raise


def current_stream(gpu: int) -> None:
    return None


def windows(images: jax.Array, shape: tuple[int, ...], step: tuple[int, ...]) -> jax.Array:
    if _is_on_host(images):
        view = _numpy.windows(np.asarray(images), shape, step)
        return _host_array(images, view.shape, view.dtype, view)
    ny, nx, rows, columns = shape
    y = np.add.outer(np.arange(ny) * step[0], np.arange(rows))
    x = np.add.outer(np.arange(nx) * step[1], np.arange(columns))
    return images[..., y[:, None, :, None], x[None, :, None, :]]
