"""What the frameworks' modules refuse, and that following each message works."""

import os
import re
import shutil
import sys
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewise as tw
from devices import is_emulated, need_gpu, run_python
from tilewise._frameworks import refuse_loss

VALUES = np.arange(12, dtype="i2").reshape(3, 4)
MASK = VALUES == 5
ONES = np.ones((3, 4), "f4")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def pairs(images):
    return tw.box_sum(images, (1, 2))


def their_pairs(images):
    return images[..., 1:] + images[..., :-1]


class ReadsAsMasked:
    def __array__(self, dtype=None, copy=None):
        return np.ma.array(VALUES, mask=MASK)


MASKED = {
    "MaskedArray": ("numpy.ma", lambda m: m.array(VALUES, mask=MASK)),
    "Masked": ("astropy.utils.masked", lambda m: m.Masked(VALUES, MASK)),
    "MaskedColumn": ("astropy.table", lambda m: m.MaskedColumn(VALUES, mask=MASK)),
    "NDData": ("astropy.nddata", lambda m: m.NDData(VALUES, mask=MASK)),
    "NDDataArray": ("astropy.nddata", lambda m: m.NDDataArray(VALUES, mask=MASK)),
    "CCDData": ("astropy.nddata", lambda m: m.CCDData(VALUES, mask=MASK, unit="adu")),
    "MaskedTensor": ("torch", lambda m: m.masked.masked_tensor(m.tensor(VALUES), m.tensor(~MASK))),
    "Dask": ("dask.array", lambda m: m.ma.masked_equal(m.from_array(VALUES), 5)),
}


def expect_nan_in_the_masks_place(error, x):
    remedy = str(error.value).rpartition(", pass ")[2]
    unmasked = eval(remedy, {**sys.modules, "np": np, "x": x})
    assert_array_equal(pairs(unmasked), their_pairs(np.where(MASK, np.nan, VALUES)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", MASKED)
def test_masks(kind):
    module, make = MASKED[kind]
    x = make(pytest.importorskip(module))
    calls = [
        lambda: refuse_loss("dot", "b", x),
        lambda: refuse_loss("dot", "b", [[x]]),
        lambda: pairs([ONES, x]),
        lambda: tw.dot(ONES, ([ONES], deque([x]))),
        lambda: tw.windows([x], 2),
    ]
    if kind != "Dask":
        calls += [lambda: pairs(x), lambda: tw.dot(ONES, x), lambda: tw.box_mean(ONES, 1, out=x)]
    if kind not in ("Dask", "MaskedTensor"):
        calls += [lambda: tw.windows(x, 2)]
    for call in calls:
        with pytest.raises(TypeError, match=r"^\w+: \w+ has a mask that would be lost") as error:
            call()
    expect_nan_in_the_masks_place(error, x)


def test_a_mask_that_shows_only_once_numpy_reads_it():
    with pytest.raises(TypeError, match="box_sum: images has a mask") as error:
        pairs(ReadsAsMasked())
    expect_nan_in_the_masks_place(error, ReadsAsMasked())


def test_a_masked_number_among_plain_ones():
    masked = pytest.importorskip("astropy.utils.masked")
    with pytest.raises(TypeError, match="box_sum: images has a mask"):
        pairs([[1.0, masked.Masked(2.0, True)]])


def test_astropys_types_without_a_mask_are_read():
    nddata, table = (pytest.importorskip(f"astropy.{name}") for name in ("nddata", "table"))
    for x in (nddata.CCDData(VALUES, unit="adu"), table.Column(VALUES)):
        assert_array_equal(pairs(x), their_pairs(VALUES))


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="box_sum: images cannot be read"):
        pairs(endless)


def test_gradients_and_tangents_where_no_operator_takes_them(torch):
    forward_ad = torch.autograd.forward_ad
    x = torch.tensor(VALUES).float()
    with forward_ad.dual_level():
        for tensor in (forward_ad.make_dual(x.clone(), x + 1), x.clone().requires_grad_()):
            for call in (
                lambda t: tw.dot([t], ONES),
                lambda t: tw.dot(x.clone().requires_grad_(), [t]),
                lambda t: tw.box_sum(x, 1, out=t),
                lambda t: tw.gaussian(x, t[0, 1]),
                lambda t: tw.box_sum(x.clone().requires_grad_(), 1, fill=t[0, 1]),
            ):
                with pytest.raises(ValueError, match=r"^\w+: \w+ has a gradient.*\.detach\(\)"):
                    call(tensor)
                call(tensor.detach())
            assert tw.dot(torch.stack([tensor]), ONES).item() == tensor.sum()


def test_a_mode_that_records_nothing_is_no_obstacle(torch):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False):
        assert_array_equal(pairs(torch.tensor(VALUES)), their_pairs(VALUES))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_pytorchs_windows_keep_what_their_tensor_carries(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    def columns(images):
        return tw.windows(images, (3, 1))[0, :, :, 0]

    x, other = torch.ones(3, 4), torch.tensor(VALUES).float()
    assert torch.func.jvp(columns, (x,), (other,))[1].equal(other.T)
    assert make_fx(columns)(x)(other).equal(other.T)
    masked = tw.windows(torch.masked.masked_tensor(x, torch.tensor(MASK)), (3, 4))
    assert_array_equal(masked.get_mask()[0, 0], MASK)


def test_tensors_that_are_not_dense(torch):
    x = torch.tensor(VALUES).float()
    with pytest.raises(TypeError, match="box_sum: images must be a plain dense tensor"):
        pairs(x.to_sparse())
    assert pairs(x.to_sparse().to_dense()).equal(their_pairs(x))


def test_values_that_are_not_real():
    z = VALUES * (1 + 2j)
    with pytest.raises(TypeError, match="real and imaginary parts"):
        pairs(z)
    assert_array_equal(pairs(z.real) + 1j * pairs(z.imag), their_pairs(z))
    with pytest.raises(TypeError, match="pass an array of real numbers"):
        pairs(VALUES.astype(str))
    assert_array_equal(pairs(VALUES.astype(str).astype(float)), their_pairs(VALUES))
    with pytest.raises(ValueError, match="too large for float64; scale it down"):
        pairs([[2**1024, 0]])
    assert pairs([[2**1024 // 2, 0]]) == 2.0**1023


def test_an_out_that_cannot_be_written():
    for out, message in [
        (ONES.tolist(), "must be an array to write into"),
        (np.broadcast_to(ONES, (3, 4)), "pass an array that may be written"),
        (ONES.astype(ONES.dtype.newbyteorder()), "native byte order"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"box_mean: out .*{message}"):
            tw.box_mean(VALUES, 1, out=out)
        assert_array_equal(tw.box_mean(VALUES, 1, out=np.array(out, "f4")), VALUES)


def test_another_librarys_gpu_array():
    need_gpu()
    cupy = pytest.importorskip("cupy")
    owner = cupy.asarray(VALUES)
    foreign = type("Foreign", (), {"__cuda_array_interface__": owner.__cuda_array_interface__})()
    with pytest.raises(TypeError, match="box_sum: images is a Foreign on the GPU.*cupy.asarray"):
        pairs(foreign)
    assert_array_equal(pairs(cupy.asarray(foreign)).get(), their_pairs(VALUES))


def test_calls_inside_many_of_jaxs_host_callbacks():
    """JAX 0.10 admits 32 computations at a time, so one that a callback starts waits for ever."""
    pytest.importorskip("jax")
    code = """
        import faulthandler, jax, numpy as np, tilewise as tw
        faulthandler.dump_traceback_later(60, exit=True)
        images = np.random.default_rng(0).random((100, 64, 64), np.float32)
        like = jax.ShapeDtypeStruct(images.shape, images.dtype)
        blur = jax.jit(lambda x: jax.pure_callback(lambda a: tw.box_mean(a, 3, "same"), like, x))
        expected = tw.box_mean(images, 3, "same")
        for result in [blur(jax.numpy.asarray(images) * 2) for _ in range(80)]:
            assert np.array_equal(result, 2 * expected)

        compiled = []
        jax.monitoring.register_event_duration_secs_listener(lambda *a, **k: compiled.append(a))
        for dtype in (np.float32, jax.numpy.float8_e4m3fn):
            x = jax.device_put(images.astype(dtype), jax.devices("cpu")[0])
            tw.box_sum(tw.windows(x, 8), 8)
        print(compiled)
    """
    assert run_python(code) == "[]"


def test_a_jax_array_on_several_devices():
    pytest.importorskip("jax")
    code = """
        import jax, numpy as np, tilewise as tw
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        spread = NamedSharding(Mesh(jax.devices("cpu"), "x"), PartitionSpec("x"))
        x = jax.device_put(np.arange(2, dtype="f4").reshape(2, 1, 1), spread)
        try:
            tw.box_sum(x, 1)
        except ValueError as error:
            print(error)
        for shard in x.addressable_shards:
            result = tw.box_sum(shard.data, 1)
            print(result.device.id, result)
    """
    output = run_python(code, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert output.endswith("pass one shard at a time\n0 [[[0.]]]\n1 [[[1.]]]")


@pytest.mark.parametrize(
    ("name", "kind", "old", "oldest"),
    [
        ("torch", "Tensor", "2.0.1+cu118", "2.1"),
        ("cupy", "ndarray", "12.3.0", "13"),
        ("jax", "Array", "0.4.38", "0.6.2"),
    ],
)
def test_a_framework_that_is_too_old(monkeypatch, name, kind, old, oldest):
    module = type(sys)(name)
    array_type = type(kind, (), {"__array__": lambda self, dtype=None, copy=None: VALUES})
    vars(module).update({"__version__": old, kind: array_type})
    monkeypatch.setitem(sys.modules, name, module)
    message = f"needs {name} {oldest} or later, and this is {re.escape(old)}; .* NumPy arrays"
    with pytest.raises(RuntimeError, match=message):
        pairs(array_type())
    assert_array_equal(pairs(np.asarray(array_type())), their_pairs(VALUES))


@pytest.mark.emulated
def test_pips_nvrtc_takes_over_from_an_unusable_one(tmp_path):
    if not is_emulated():
        pytest.skip("only the emulator poses as any NVRTC")
    emulator = Path(os.environ["TILEWISE_TEST_EMULATOR"])
    for version in ("12.0", "12.9"):
        (tmp_path / version).mkdir()
        shutil.copy(emulator / "libnvrtc.so.13", tmp_path / version / "libnvrtc.so.12")
    (tmp_path / "nvidia/cuda_nvrtc").mkdir(parents=True)
    (tmp_path / "nvidia/cuda_nvrtc/lib").symlink_to(tmp_path / "12.9")
    code = f"""
        import sys, tilewise as tw
        CDLL("{tmp_path}/12.0/libnvrtc.so.12")
        sys.path[:] = ["{tmp_path}"]
        print(tw.box_sum([[1.0, 2.0]], (1, 2), device="cuda"))
    """
    assert run_python(code, TILEWISE_EMULATOR_DRIVER="12000") == "[[3.]]"
