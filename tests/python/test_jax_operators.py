"""JAX's transformations, and the custom call under them."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from devices import run_python
from differentiable import CASES, TYPICAL, each
from samples import random, turn

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def _on_the_device(jax_device):
    with jax.default_device(jax_device):
        yield


@each(CASES, share=len(CASES))
def test_check_grads_under_jit_and_vmap(case):
    from jax.test_util import check_grads

    with jax.enable_x64():
        first, *others = map(jnp.asarray, case.inputs())
        function = jax.jit(jax.vmap(case, (1, *[None] * len(others))))
        inputs = jnp.stack([first, first], 1), *others
        assert_allclose(function(*inputs)[1], case(*case.inputs()), 0, 1e-12)
        if case.shapes[-1][-2:] == (3, 3) and "affine" in case.operation:
            pytest.skip("a step of the third row is not affine")
        check_grads(function, inputs, 1, eps=1e-7, atol=1e-4, rtol=1e-5)


@each([case for case in TYPICAL if case.is_multilinear], typical=[pytest.mark.exhaustive])
def test_second_order(case):
    from jax.test_util import check_grads

    with jax.enable_x64():
        check_grads(jax.jit(case), list(map(jnp.asarray, case.inputs())), 2)


def test_a_hessian(rng):
    def ours(x):
        return jnp.sum(tw.correlate(x, jnp.sin(x[:2, :2]), "valid") ** 2)

    def theirs(x):
        return jnp.sum(jax.scipy.signal.correlate2d(x, jnp.sin(x[:2, :2]), "valid") ** 2)

    x = random(rng, (3, 4))
    with jax.default_matmul_precision("highest"):
        assert_allclose(*[jax.jit(jax.hessian(f))(x) for f in (ours, theirs)], 1e-4, 1e-4)


def test_a_gradient_for_each_example(rng):
    images, matrices = random(rng, (4, 9, 8)), np.float32(turn(0.3, (4, 4)))
    gradient = jax.grad(lambda m, x: jnp.sum(tw.warp_affine(x, m) ** 2))
    found = jax.jit(jax.vmap(gradient, (None, 0)))(matrices, images)
    assert_allclose(found, [gradient(matrices, x) for x in images], 1e-5, 1e-4)


def test_there_is_no_host_callback(rng):
    gradient = jax.jit(jax.grad(lambda x, m: tw.convolve(x, m).sum(), (0, 1)))
    text = gradient.lower(random(rng, (9, 8)), random(rng, (2, 2))).as_text()
    assert re.findall(r"custom_call @(\w+)", text) == ["tilewise"] * 2


def test_arrays_from_the_host_keep_their_precision_and_their_checks(rng):
    images, matrix = random(rng, (1, 4000)), [[1 + 1e-8, 0, 1 / 3], [0, 1, 0]]
    found = jax.jit(lambda x: tw.warp_affine(x, matrix))(images)
    assert_allclose(found, tw.warp_affine(images, matrix), 0, 1e-6)
    with pytest.raises(ValueError, match="warp_affine: .*warp_perspective"):
        jax.jit(lambda x: tw.warp_affine(x, [*matrix, [0.1, 0, 1]]))(images)


def test_types(rng):
    images = jnp.asarray(random(rng, (5, 6)), jnp.bfloat16)
    found = jax.grad(lambda x: tw.box_sum(x, 1, dtype="float16").astype("f4").sum())(images)
    assert (found.dtype, found.tolist()) == (jnp.bfloat16, [[1] * 6] * 5)
    assert not jax.grad(lambda x: tw.box_mean(x, 1, dtype="uint8").astype("f4").sum())(images).any()
    with pytest.raises(TypeError, match="box_sum: JAX would narrow the int64 result"):
        jax.jit(lambda x: tw.box_sum(x, 2))(images.astype("int32"))


def test_errors_come_while_tracing():
    x = np.ones((3, 4), "f4")
    for error, message, function in [
        (ValueError, "box_sum: size .* does not fit", lambda x: tw.box_sum(x, 5)),
        (TypeError, "box_sum: images is complex", lambda x: tw.box_sum(x * 1j, 1)),
        (TypeError, "box_sum: out .* immutable", lambda x: tw.box_sum(x, 1, out=x)),
        (TypeError, "box_sum: images .* stack a list", lambda x: tw.box_sum([x, x], 1)),
        (TypeError, "gaussian: sigma .* trace", lambda x: tw.gaussian(x, x[0, 0])),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(function, x)


def test_motion_compiles_and_refuses_only_gradients(rng):
    def measure(images):
        reference = images[0]
        field, matrices = tw.track(images, reference, 16, 4), tw.align(images, reference)
        found = tw.locate(images, reference[20:40, 24:44])
        return found, field, field.points((64, 70)), matrices, tw.stack(images, matrices)

    frame = tw.gaussian(rng.random((64, 70), "f4"), 1)
    images = np.stack([frame, np.roll(frame, 2, 1)])
    found, expected = jax.jit(measure)(images), measure(images)
    jax.tree.map(lambda a, b: assert_allclose(a, b, 0, 1e-2), found, expected)
    mapped = jax.jit(jax.vmap(measure))(images[None])
    jax.tree.map(lambda a, b: assert_allclose(a[0], b, 0, 1e-2), mapped, expected)
    with pytest.raises(NotImplementedError, match="align has no derivative.*stop_gradient"):
        jax.grad(lambda x: tw.align(x, frame).sum())(images)
    assert_array_equal(jax.grad(lambda x: tw.windows(x, 2).sum())(frame), 1)


def test_a_call_on_a_gpu_does_not_wait(place):
    if place == "cpu":
        pytest.skip("it has no stream")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, y: y @ x / 8192, x, unroll=True))
    ones = jnp.ones((8192, 8192))
    tw.box_sum(slow(ones), 3).block_until_ready()
    images = slow(ones)
    sums = tw.box_sum(images, 3)
    assert not images.is_ready()
    assert (sums == 9).all()


def test_sharded_arrays(place):
    code = """
        import jax, numpy as np, tilewise as tw
        from jax.sharding import AxisType, Mesh, PartitionSpec as P
        images, masks = np.arange(24, dtype="f4").reshape(2, 3, 4), np.ones((2, 2), "f4")
        mesh = Mesh(np.array(jax.devices("cpu")), "x")
        spread = jax.shard_map(tw.convolve, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
        print(jax.jit(jax.grad(lambda m, x: spread(x, m).sum()))(masks, images).tolist())
        with jax.set_mesh(jax.make_mesh((2,), ("x",), axis_types=(AxisType.Explicit,))):
            gradient = jax.jit(jax.grad(lambda x: tw.convolve(x, masks).sum()))
            print(np.unique(gradient(jax.device_put(images, P("x")))))
    """
    if place == "cpu":
        output = run_python(
            code, JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=2"
        )
        assert output == f"{[[276.0] * 2] * 2}\n[4.]"


def test_our_declarations_equal_those_of_xlas_header(place):
    folders = [Path(__file__).parents[2] / "python/binding", jax.ffi.include_dir()]
    if place == "cpu" and folders[0].exists():
        source = Path(__file__).with_name("xla_header_check.cc")
        subprocess.run(["c++", "-fsyntax-only", *(f"-I{f}" for f in folders), source], check=True)
