"""Lists, NumPy, PyTorch, CuPy and JAX: the same kind comes back, and each one's traps are shut."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import formulas
import tilewise as tw
from samples import OPERATIONS, TYPES, arguments, every, random

ONES = np.ones((2, 2), "f4")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def moved(move, given):
    return [move(a) if isinstance(a, np.ndarray) else a for a in given]


@every(operation=OPERATIONS, emulated=False)
def test_lists_give_numpy_arrays(rng, operation):
    given = arguments(operation, rng, dtype="float64")
    result = operation(*moved(np.ndarray.tolist, given))
    assert type(result) is np.ndarray
    formulas.assert_right(result, operation, *given)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_real_arrays():
    values = np.array([[1, 2], [3, 4.0]])
    for array in [
        values.astype(np.longdouble),
        values.astype(">i2"),
        values.astype(np.dtype("f4").newbyteorder("<")),
        values.astype(np.longlong),
        np.matrix(values),
        memoryview(values),
        np.rec.fromarrays([values.astype("u1"), values], "u1,f8").f1,
        [[Fraction(1, 2), Fraction(5, 2)], [3, 4]],
        ((1, 2), range(3, 5)),
    ]:
        assert tw.dot(array, ONES) == 10
    assert tw.dot([[2**70]], [[1]]) == 2.0**70


def test_spellings_of_options():
    image = np.ones((3, 4), "u1")
    for size in ((2, 3), [2, 3], np.array([2, 3]), (np.int8(2), np.uint64(3))):
        assert_array_equal(tw.box_sum(image, size, np.str_("valid")), np.full((2, 2), 6))
    for dtype in ("float64", "f8", float, np.float64, np.dtype("f8")):
        assert tw.box_mean(image, np.array(2), dtype=dtype, device="cpu").dtype == np.float64
    moved_in = tw.warp_affine(image, [[1, 0, 9], [0, 1, 0]], 1, np.True_, fill=np.float32(5))
    assert_array_equal(moved_in, [[5]])


@every(operation=OPERATIONS, emulated=False)
def test_torch_gives_torch(torch, place, rng, operation):
    given = arguments(operation, rng)
    result = operation(*moved(lambda a: torch.tensor(a, device=place), given))
    assert (type(result), result.device.type) == (torch.Tensor, place)
    formulas.assert_right(result.cpu().numpy(), operation, *given)


def test_torch_types(torch, place):
    values = torch.tensor([[1, 0], [1, 1]], device=place)
    for name in [*TYPES, "bfloat16", "float8_e4m3fn"]:
        tensor = values.to(getattr(torch, name)).expand(3, 2, 2)
        assert tw.box_mean(tensor, 2, dtype=torch.float64).tolist() == [[[0.75]]] * 3
    with pytest.raises(TypeError, match="box_sum: images is complex"):
        tw.box_sum(values.to(torch.complex64), 2)


def test_torch_views(torch, place, rng):
    images = random(rng, (6, 9, 11))
    view = torch.tensor(images, device=place)[1::2, 2:].transpose(1, 2)
    sums = tw.box_sum(view, 3).cpu().numpy()
    formulas.assert_right(sums, tw.box_sum, images[1::2, 2:].swapaxes(1, 2), 3)


def test_torch_lazily_negated_views(torch, place):
    negated = torch.full((2, 2), 3j, device=place).conj().imag
    assert negated.is_neg()
    assert tw.box_sum(negated, 2).item() == -12
    with pytest.raises(ValueError, match="box_sum: out must be a plain"):
        tw.box_sum(torch.ones(2, 2, device=place), 1, out=negated)


def test_torch_unaligned_memory(torch):
    memory = bytearray(b"?" + np.arange(4, dtype="f4").tobytes())
    assert tw.box_sum(torch.frombuffer(memory, dtype=torch.float32, offset=1).view(2, 2), 2) == 6


def test_torch_gradients_are_never_dropped_or_spoiled(torch, place):
    weights = torch.nn.Parameter(torch.ones(2, 2, device=place))
    assert tw.convolve(weights.detach(), weights).requires_grad
    with torch.no_grad():
        assert type(tw.box_sum(weights, 2)) is torch.Tensor

    saved = torch.ones(2, 2, device=place)
    loss = (weights * saved).sum()
    assert tw.box_sum(torch.zeros_like(saved), 1, out=saved) is saved
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert tw.box_sum(weights, 1, out=torch.zeros_like(saved)).sum() == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_tensors_without_plain_memory(torch):
    ones = torch.ones(2, 2)
    for tensor in (
        ones.to_sparse(),
        torch.nested.nested_tensor([ones, ones[:1]]),
    ):
        with pytest.raises((TypeError, ValueError), match="^box_sum: images "):
            tw.box_sum(tensor, 2)


def test_torch_out_of_memory(torch, place):
    with pytest.raises(MemoryError, match="^affine_grid: "):
        tw.affine_grid(torch.eye(3, device=place), 2**21)
    assert tw.affine_grid(torch.eye(3, device=place), 1).tolist() == [[[0, 0]]]


def test_the_images_decide_the_kind(torch):
    assert type(tw.convolve(torch.ones(2, 2), ONES)) is torch.Tensor
    assert type(tw.convolve(ONES, torch.ones(2, 2))) is np.ndarray
    with torch.device("meta"):
        assert tw.convolve(torch.from_numpy(ONES), ONES, device=torch.device("cpu")).is_cpu


@every(operation=OPERATIONS, emulated=False)
def test_jax_gives_jax(jax, jax_device, rng, operation):
    given = moved(lambda a: a.astype("f4"), arguments(operation, rng))
    result = operation(*moved(lambda a: jax.device_put(a, jax_device), given))
    assert isinstance(result, jax.Array)
    assert result.devices() == {jax_device}
    formulas.assert_right(np.asarray(result), operation, *given)


def test_jax_results_share_no_memory(jax, jax_device):
    ones = jax.device_put(ONES, jax_device)
    for shape in ((2, 2), (3, 2, 2)):
        results = [tw.dot(jax.numpy.broadcast_to(ones, shape) * n, ones) for n in (1, 2)]
        assert_array_equal(results[0], 4)
        assert_array_equal(results[1], 8)
        assert_array_equal(jax.numpy.zeros(shape[:-2], device=jax_device), 0)


def test_jax_types(jax, jax_device):
    ones = jax.device_put(ONES, jax_device)
    for dtype in (jax.numpy.bfloat16, jax.numpy.float8_e4m3fn, bool):
        assert tw.dot(ones.astype(dtype), ones) == 4
        assert tw.dot(np.asarray(ones.astype(dtype)), ONES) == 4
    with pytest.raises(TypeError, match="box_sum: JAX would narrow the int64 result"):
        tw.box_sum(ones.astype("int32"), 2)
    assert tw.box_sum(ones.astype("int32"), 2, dtype=jax.numpy.int32) == 4
    with jax.enable_x64():
        assert tw.box_sum(ones.astype("int32"), 2).dtype == np.int64


def test_jax_on_the_host_passes_the_transfer_guard():
    jax = pytest.importorskip("jax")
    ones = jax.device_put(np.ones((3, 4), "f4"), jax.devices("cpu")[0])
    with jax.transfer_guard("disallow"):
        sums = tw.box_sum(ones, 3)
    assert sums.tolist() == [[9, 9]]


def test_jax_layouts(jax, jax_device, rng):
    from jax.experimental.layout import Format, Layout

    images = random(rng, (3, 9, 11))
    layout = Format(Layout((2, 0, 1)), jax.sharding.SingleDeviceSharding(jax_device))
    sums = tw.box_sum(jax.device_put(jax.device_put(images, jax_device), layout), 3)
    formulas.assert_right(np.asarray(sums), tw.box_sum, images, 3)


def test_jax_inputs_that_are_still_being_computed(jax, jax_device):
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: y @ x / 256, x))
    images = slow(jax.numpy.ones((256, 256), device=jax_device))
    assert_array_equal(tw.box_sum(images, 3) + 1, 10)


def test_jax_refusals(jax, jax_device):
    ones = jax.device_put(ONES, jax_device)
    with pytest.raises(TypeError, match="box_sum: out .* immutable"):
        tw.box_sum(ones + 1, 1, out=ones)
    with pytest.raises(TypeError, match="box_sum: images is complex"):
        tw.box_sum(ones * 1j, 1)
