"""The library's adjoints and tangents, on each device, against differences of the operations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from differentiable import BOUNDARIES, CASES, INTERPOLATIONS, TYPICAL, Case, each
from samples import every, laid_out, random, turn
from tilewise import _core

ONE_OF_EACH_KERNEL = [
    Case("convolve", [(3, 2, 9, 37), (2, 3, 4)], {"mode": "same", "boundary": "reflect"}),
    Case("remap", [(2, 3, 9, 37), (2, 1, 11, 33, 2)]),
    Case("warp_affine", [(2, 3, 9, 37), (2, 1, 2, 3)]),
]


def jacobian(case, inputs, index):
    """[*input's shape, *result's shape], in float64 on the CPU."""
    is_exact = case.is_linear(index) and case.operation != "affine_grid"
    step, columns = 1 if is_exact else 1e-7, []
    moved = inputs[index].astype("f8")
    given = [moved if i == index else each.astype("f8") for i, each in enumerate(inputs)]
    for place in np.ndindex(moved.shape):
        value = moved[place]
        moved[place] = value + step
        ahead = case(*given)
        moved[place] = value - step
        columns.append((ahead - case(*given)) / (2 * step))
        moved[place] = value
    return np.reshape(columns, (*moved.shape, *ahead.shape))


def adjoint(device, case, index, gradient, inputs, **keywords):
    if device.keywords:
        pytest.skip("derivatives run where their arrays are")
    inputs = [device.put(each) for each in inputs]
    return device.get(case.adjoint(index, device.put(gradient), inputs, **keywords))


def assert_close(found, expected, tolerance):
    assert found.shape == expected.shape
    assert_allclose(found, expected, 0, tolerance * max(np.abs(expected).max(initial=0), 1))


def test_every_operation_but_those_of_motion_has_its_cases():
    assert {
        name.partition("_adjoint")[0] for name in _core.derivatives() if "_adjoint" in name
    } == {f"{case.operation}_{each.name}" for case in CASES for each in case.record.inputs}
    motion = {"windows", "locate", "track", "points", "align", "stack"}
    assert {case.operation for case in CASES} == _core.signatures.keys() - motion


@each(CASES)
def test_every_element(device, rng, case):
    """Each case has one type, and the cases take turns."""
    dtype, tolerance = [("f4", 2e-5), ("f8", 3e-7)][len(str(case)) % 2]
    inputs = case.inputs(dtype)
    gradient = random(rng, case(*inputs).shape, dtype)
    for index, values in enumerate(inputs):
        matrix = jacobian(case, inputs, index)
        found = adjoint(device, case, index, gradient, inputs)
        assert found.dtype == dtype
        assert_close(found, np.tensordot(matrix, gradient, gradient.ndim), tolerance)
        if not case.is_linear(index):
            change = random(rng, values.shape, dtype)
            found = case.derive("tangent", index, [device.put(a) for a in (*inputs, change)])
            assert_close(device.get(found), np.tensordot(change, matrix, change.ndim), tolerance)


def check_against_products(device, rng, case, dtype="f4", inputs=None):
    """⟨Ax, y⟩ = ⟨x, Aᵀy⟩ in float64 on the CPU, which then checks every element on the device."""
    inputs = inputs or case.inputs(dtype)
    wide = [each.astype("f8") for each in inputs]
    gradient = random(rng, case(*inputs).shape, dtype)
    for index, values in enumerate(wide):
        expected = case.adjoint(index, gradient.astype("f8"), wide)
        change = rng.standard_normal(values.shape)
        if case.is_linear(index):
            moved = case(*wide[:index], values + change, *wide[index + 1 :]) - case(*wide)
        else:
            moved = case.derive("tangent", index, [*wide, change])
        size = np.abs(moved * gradient).sum()
        assert abs(np.vdot(moved, gradient) - np.vdot(change, expected)) <= 1e-12 * size
        found = adjoint(device, case, index, gradient, inputs)
        assert_close(found, expected, 2e-5 if dtype == "f4" else 1e-12)
        assert_array_equal(adjoint(device, case, index, gradient, inputs), found)


@pytest.mark.emulated
@each(ONE_OF_EACH_KERNEL)
def test_several_tiles(device, rng, case):
    check_against_products(device, rng, case)


LARGE = [
    Case("correlate", [(9, 5, 56, 56), (5, 7, 7)], {"mode": "same"}),
    Case("correlate", [(700, 16, 16), (700, 5, 5)], {"mode": "same"}),
    Case("convolve", [(301, 403), (19, 18)], {"mode": "same", "boundary": "mirror"}),
    Case("convolve", [(3, 100, 130), (33, 37)], {"mode": "full", "fill": 2}),
    Case("convolve", [(600, 330), (80, 75)], {"mode": "same", "boundary": "wrap"}),
    Case("correlate", [(2, 1, 5000), (1, 255)], {"mode": "valid"}),
    Case("correlate", [(2, 3000, 1), (40, 1)], {"mode": "same", "boundary": "nearest"}),
    Case("correlate", [(60, 1, 40, 40), (70, 39, 40)], {"mode": "valid"}),
    Case("correlate", [(40, 40), (600, 39, 40)], {"mode": "valid"}),
    Case("box_mean", [(3, 200, 300)], {"size": 41, "mode": "same", "boundary": "reflect"}),
    Case("box_sum", [(20, 30)], {"size": 10**6, "mode": "same", "boundary": "nearest"}),
    Case("gaussian", [(2, 300, 200)], {"sigma": (40, 3), "order": 1}),
    Case("gaussian", [(2, 300, 200)], {"sigma": 2, "boundary": "nearest"}),
    Case("dot", [(300, 1, 20, 20), (200, 20, 20)]),
    Case("weighted_sum", [(30, 50, 60), (20, 30)]),
    Case("match", [(150, 170), (40, 33)], {"metric": "zncc"}),
    Case("match", [(30, 1, 40, 40), (9, 16, 16)], {"metric": "zssd"}),
    Case("match", [(2, 150, 170), (9, 8)], {"metric": "sad"}),
    Case("resize", [(3, 200, 300)], {"shape": (517, 41), "interpolation": "cubic"}),
    Case("remap", [(2, 37, 70, 90), (2, 1, 60, 100, 2)]),
    Case("remap", [(2, 30, 40), (2, 60, 70, 2)], {"boundary": "mirror"}),
    Case("remap", [(700, 9, 9), (8, 8, 2)], {"interpolation": "cubic", "boundary": "wrap"}),
    Case("remap", [(100, 100), (50, 10, 10, 2)], {"interpolation": "spline"}),
    Case("warp_affine", [(4, 3, 150, 130), (4, 1, 2, 3)], {"inverse": True}),
    Case("warp_affine", [(7, 150, 130), (2, 3)], {"interpolation": "cubic"}),
    Case("warp_affine", [(150, 130), (5, 2, 3)], {"boundary": "nearest"}),
    Case("warp_affine", [(3, 70, 90), (2, 3)], {"boundary": "nearest", "shape": 150}),
    Case("warp_affine", [(3, 20, 9), (2, 3)], {"boundary": "mirror", "shape": 150}),
    Case("warp_perspective", [(2, 150, 130), (2, 3, 3)], {"boundary": "reflect"}),
]


@pytest.mark.large
@each(LARGE)
def test_large_calls(device, rng, case):
    check_against_products(device, rng, case, "f8" if len(str(case)) % 3 == 0 else "f4")


@every(dtype=["f4", "f8"], emulated=False)
def test_samples_that_crowd_on_a_pixel(device, rng, dtype):
    images = random(rng, (2, 12, 13), dtype)
    points = rng.uniform(3, 4.5, (30, 30, 2)).astype(dtype)
    case = Case("remap", [images.shape, points.shape])
    check_against_products(device, rng, case, dtype, [images, points])
    for matrix in ([[0, 0, 3.3], [0, 0, 4.6]], [[0.01, 0, 3.3], [0, 0.02, 4.6]]):
        case = Case("warp_affine", [images.shape, (2, 3)], {"shape": 70, "inverse": True})
        check_against_products(device, rng, case, dtype, [images, np.array(matrix, dtype)])


@pytest.mark.emulated
def test_a_crowded_pixel_keeps_its_own_accuracy(device):
    points = np.zeros((3, 100, 2), "f4")
    points[..., 0] = np.arange(3)[:, None]
    gradient = np.repeat(np.float32([[1e30], [1e-30], [1]]), 100, 1)
    gradient[2, 50] = np.nan
    found = adjoint(device, Case("remap", []), 0, gradient, [np.zeros((2, 20)), points])
    assert_allclose(found[0, :3], [1e32, 1e-28, np.nan], 1e-6)
    assert np.count_nonzero(found) == 3


@every(interpolation=INTERPOLATIONS[:3], boundary=BOUNDARIES[::2], emulated=False)
def test_a_nan_gradient_stays_in_its_place(device, interpolation, boundary):
    gradient = np.ones((6, 7), "f4")
    gradient[2, 3] = np.nan
    case = Case("warp_affine", [], {"interpolation": interpolation, "boundary": boundary})
    assert_array_equal(adjoint(device, case, 0, gradient, [gradient, np.eye(2, 3)]), gradient)


def test_a_nan_pixel_reaches_only_the_weights_that_meet_it(device):
    images = np.ones((6, 7), "f4")
    images[0, 6] = np.nan
    case = Case("correlate", [], {"mode": "valid", "fill": np.nan})
    found = adjoint(device, case, 1, np.ones((5, 5), "f4"), [images, np.ones((2, 3))])
    assert_array_equal(found, [[25, 25, np.nan], [25, 25, 25]])


@every(boundary=["constant", "nearest", "wrap"], emulated=False)
def test_positions_that_are_far_or_no_numbers(device, boundary):
    images = np.arange(6.0).reshape(2, 3)
    points = np.array([[[np.nan, 0], [np.inf, 0], [-3e12 + 0.5, 0], [1.5, 0]]])
    case = Case("remap", [], {"boundary": boundary})
    top = {"constant": [0, 0.5, 0.5], "nearest": [1, 0.5, 1.5], "wrap": [0.5, 1, 0.5]}[boundary]
    assert_array_equal(adjoint(device, case, 0, np.ones((1, 4)), [images, points]), [top, [0] * 3])
    by_x = adjoint(device, case, 1, np.ones((1, 4)), [images, points])[0, :, 0]
    assert_array_equal(by_x, [0, 0, boundary == "wrap", 1])


def test_a_masked_loss_sees_neither_a_nan_fill_nor_a_nan_matrix(device, rng):
    images, matrices = random(rng, (2, 9, 9)), np.stack([turn(0.5, (4, 4)), np.zeros((2, 3))])
    case = Case("warp_affine", [], {"fill": np.nan})
    gradient = np.isfinite(case(images, matrices)) & (np.indices((9, 9)) % 8 > 0).all(0)
    for index in (0, 1):
        found = adjoint(device, case, index, gradient.astype("f4"), [images, matrices])
        assert np.isfinite(found).all()
        assert found[0].any()
        assert not found[1].any()


def test_flat_windows_and_templates(device, rng):
    regions, templates = random(rng, (9, 9)), random(rng, (2, 3, 3))
    regions[:, :4], templates[1] = 1e3 / 3, 0.1
    gradient = np.zeros((2, 7, 7), "f4")
    gradient[:, :, :2] = 1
    found = adjoint(
        device, Case("match", [], {"metric": "zncc"}), 1, gradient, [regions, templates]
    )
    assert_array_equal(found, np.broadcast_to([[[0]], [[np.nan]]], found.shape))


@each([case for case in TYPICAL if len(case.shapes) == 2][::2])
def test_any_types_and_strides(device, rng, case):
    first, second = case.inputs()
    first = np.rint(first * 20).astype("i2")
    gradient = random(rng, case(first, second).shape, "f2")
    for index in (0, 1):
        expected = case.adjoint(index, gradient.astype("f8"), [first.astype("f8"), second])
        given = [laid_out(first, "transposed"), laid_out(second, "stepped")]
        found = adjoint(device, case, index, laid_out(gradient, "cropped"), given, dtype="float16")
        assert found.dtype == "f2"
        assert_close(found, expected, 1e-3)


@each([case for case in TYPICAL if case.operation in ("convolve", "weighted_sum", "warp_affine")])
def test_small_operands_may_stay_on_the_host(device, rng, case):
    first, second = case.inputs("f4")
    gradient = random(rng, case(first, second).shape)
    for index in (0, 1):
        expected = adjoint(device, case, index, gradient, [first, second])
        found = case.adjoint(index, device.put(gradient), [device.put(first), second])
        assert_array_equal(device.get(found), expected)


def test_empty_batches_give_zeros(device):
    case = Case("convolve", [])
    inputs = [np.ones((0, 4, 4)), np.ones((2, 2))]
    assert adjoint(device, case, 0, np.ones((0, 5, 5)), inputs).shape == (0, 4, 4)
    assert_array_equal(adjoint(device, case, 1, np.ones((0, 5, 5)), inputs), np.zeros((2, 2)))


@each(LARGE[::3])
def test_the_thread_count_changes_no_bit(restore_threads, rng, case):
    inputs = case.inputs("f4")
    gradient = random(rng, case(*inputs).shape)
    for index in range(len(inputs)):
        found = []
        for threads in (1, 3):
            tw.set_num_threads(threads)
            found.append(case.adjoint(index, gradient, inputs))
        assert_array_equal(*found)


def test_bad_arguments():
    case, inputs = Case("convolve", []), [np.ones((4, 4)), np.ones((2, 2))]
    with pytest.raises(ValueError, match=r"convolve_masks_adjoint: gradient .*\(4, 4\).*\(5, 5\)"):
        case.adjoint(1, inputs[0], inputs)
    with pytest.raises(ValueError, match="must be an outline"):
        case.derive("adjoint", 0, [np.ones((5, 5)), *inputs])
    with pytest.raises(ValueError, match="derivatives run where their arrays are"):
        case.adjoint(0, np.ones((5, 5)), inputs, device="cuda:0")
    with pytest.raises(ValueError, match="out overlaps images"):
        case.adjoint(1, np.ones((5, 5)), inputs, out=inputs[0][:2, :2])
    with pytest.raises(ValueError, match=r"change has shape \(4, 4\); .* of points"):
        Case("remap", []).derive("tangent", 1, [inputs[0], np.ones((1, 1, 2)), inputs[0]])
