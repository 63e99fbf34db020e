"""What every operation shares: types, layouts, broadcasting and `out`."""

import numpy as np
import pytest

import formulas
import tilewise as tw
from samples import (
    BINARY,
    IMAGE,
    LAYOUTS,
    OPERATIONS,
    TYPES,
    WITH_HOST_OPERANDS,
    WRITABLE_LAYOUTS,
    arguments,
    every,
    laid_out,
    random,
    random_points,
    turn,
)


@every(operation=OPERATIONS, dtype=TYPES)
def test_types_of_images(device, rng, operation, dtype):
    device.check(operation, *arguments(operation, rng, dtype=dtype))


@every(operation=BINARY, dtype=["uint8", "int64", "float16", "float64"], emulated=False)
def test_types_of_second_arguments(device, rng, operation, dtype):
    first, second = arguments(operation, rng)
    options = {"inverse": True} if operation is tw.warp_affine else {}
    device.check(operation, first, abs(second * 3).astype(dtype), **options)


@every(operation=OPERATIONS, types=[("float32", "float64"), ("float64", "float32")], emulated=False)
def test_dtype_sets_the_results_type(device, rng, operation, types):
    device.check(operation, *arguments(operation, rng, dtype=types[0]), dtype=types[1])


def test_any_true_byte_counts_as_one(device, rng):
    flags = random(rng, (3, *IMAGE), "uint8") & 0x82
    sums = device.run(tw.box_sum, flags.view(bool), (3, 4))
    formulas.assert_right(sums, tw.box_sum, flags != 0, (3, 4))


@every(operation=OPERATIONS, layout=LAYOUTS)
def test_layouts(device, rng, operation, layout):
    first, second = arguments(operation, rng)
    device.check(operation, laid_out(first, layout), second)
    if operation in BINARY:
        device.check(operation, first, laid_out(second, layout))


@every(operation=OPERATIONS, dtype=["uint8", "int16"], layout=["offset", "cropped"], emulated=False)
def test_narrow_integers_at_odd_addresses(device, rng, operation, dtype, layout):
    first, second = arguments(operation, rng, dtype=dtype)
    device.check(operation, laid_out(first, layout), second)


@every(operation=OPERATIONS, axis=[0, -2, -1], emulated=False)
def test_axes_that_repeat(device, rng, operation, axis):
    first, second = arguments(operation, rng)
    device.check(operation, np.broadcast_to(first.take([0], axis), first.shape), second)


@every(operation=[tw.convolve, tw.dot, tw.match, tw.box_sum, tw.warp_affine], emulated=False)
def test_overlapping_windows_of_one_frame(device, rng, operation):
    windows = np.lib.stride_tricks.sliding_window_view(random(rng, (20, 25)), IMAGE)[::4, ::3]
    device.check(operation, windows, arguments(operation, rng, ())[1])


BROADCASTS = [
    ((), ()),
    ((4,), ()),
    ((), (4,)),
    ((4, 1), (3,)),
    ((3,), (4, 1)),
    ((2, 1, 3), (2, 4, 1)),
    ((2, 1, 2, 1, 2, 1, 2, 1), (1, 2, 1, 2, 1, 2, 1, 2)),
]


@every(operation=BINARY, batches=BROADCASTS)
def test_batches_broadcast(device, rng, operation, batches):
    device.check(operation, *arguments(operation, rng, *batches))


@every(operation=OPERATIONS, emulated=False)
def test_batch_axes_that_do_not_merge(device, rng, operation):
    first, second = arguments(operation, rng, (4, 3, 5), (2, 3, 2))
    device.check(operation, first[::2, :, 1:3], second)


@every(operation=OPERATIONS, batch=[(0,), (2, 0, 3)], emulated=False)
def test_empty_batches(device, rng, operation, batch):
    one = operation(*arguments(operation, rng, ()))
    result = device.run(operation, *arguments(operation, rng, batch))
    assert (result.shape, result.dtype) == (batch + one.shape, one.dtype)


@every(operation=OPERATIONS, layout=WRITABLE_LAYOUTS)
def test_out_is_written_and_nothing_round_it(device, rng, operation, layout):
    given = arguments(operation, rng)
    like = operation(*given)
    # The items before and after `out` guard it, as do the gaps in its layout.
    guarded = laid_out(np.full((5, *like.shape[1:]), 77, like.dtype), layout)
    memory = device.put(guarded)
    out = memory[1:-1]
    moved = [device.put(a) if isinstance(a, np.ndarray) else a for a in given]
    assert operation(*moved, out=out, **device.keywords) is out
    after = device.get(memory)
    formulas.assert_right(after[1:-1], operation, *given)
    assert (after[[0, -1]] == 77).all()


def test_out_between_the_inputs_columns(device, rng):
    both = random(rng, (3, 9, 22))
    images, memory = both[..., ::2].copy(), device.put(both)
    tw.box_sum(memory[..., ::2], (3, 4), "same", out=memory[..., 1::2], **device.keywords)
    after = device.get(memory)
    np.testing.assert_array_equal(after[..., ::2], images)
    formulas.assert_right(after[..., 1::2], tw.box_sum, images, (3, 4), "same")


@pytest.mark.large
def test_a_large_strided_out(device, rng):
    images = random(rng, (3, 700, 40, 40))
    out = device.put(np.zeros((3, 700, 40, 41), "f4"))
    tw.box_sum(device.put(images), 3, "same", out=out[..., :40], **device.keywords)
    formulas.assert_right(device.get(out)[..., :40], tw.box_sum, images, 3, "same")
    assert not device.get(out)[..., 40].any()


@pytest.mark.large
@every(shape=[(1100, 1001), (2, 1_100_001)], emulated=False)
def test_a_large_image_fills_a_strided_out_in_bands(device, rng, shape):
    """Its values are those of the dense result, which other tests compare with the formulas."""
    image, mask = device.put(random(rng, shape, "f8")), random(rng, (2, 4))
    turned, squeezed = turn(1e-6, (5, 1)), np.array([[0.75, 1, 3], [1e-6, 0.5, 0], [0, 0, 1]])
    points = device.put(random_points(rng, shape, shape, "f8"))
    for operation, *given in [
        *((tw.convolve, image, mask, "full", boundary, 3) for boundary in formulas.BOUNDARIES),
        *((tw.box_sum, image, (5, 3), "same", boundary, 3) for boundary in formulas.BOUNDARIES),
        (tw.box_mean, image, (201, 2), "same", "wrap"),
        (tw.match, image, device.put(mask[:1])),
        (tw.weighted_sum, device.put(random(rng, (2, *shape), "f8")), [2, 3]),
        (tw.remap, image, points),
        (tw.affine_grid, device.put(squeezed), shape),
        (tw.warp_affine, image, turned, None, False, "cubic", "wrap"),
        (tw.warp_affine, image, device.put(squeezed), None, False, "linear", "mirror"),
        (tw.warp_affine, image, device.put(squeezed), None, True),
    ]:
        dense = device.get(operation(*given, **device.keywords))
        memory = device.put(np.full((*dense.shape[:-1], dense.shape[-1] + 1), 77.0))
        operation(*given, out=memory[..., :-1], **device.keywords)
        after = device.get(memory)
        assert abs(after[..., :-1] - dense).max() < 1e-7, (operation.__name__, given[2:])
        assert (after[..., -1] == 77).all()


@every(operation=WITH_HOST_OPERANDS, count=[1, 3, 150], layout=["dense", "reversed"])
def test_second_arguments_that_stay_on_the_host(device, rng, operation, count, layout):
    first, second = arguments(operation, rng, (count,))
    result = operation(device.put(first), laid_out(second, layout), **device.keywords)
    formulas.assert_right(device.get(result), operation, first, second)


@every(operation=OPERATIONS, emulated=False)
def test_the_same_call_gives_the_same_bits(device, rng, operation):
    given = arguments(operation, rng, (50,))
    before = device.run(operation, *given)
    device.run(operation, *arguments(operation, rng, (7,)))
    assert device.run(operation, *given).tobytes() == before.tobytes()


@every(operation=OPERATIONS, dtype=["float32", "uint8"], side=[16, 272], emulated=False)
def test_alignment_changes_no_bit(device, rng, operation, dtype, side):
    first, second = arguments(operation, rng, (2,), dtype=dtype)
    if operation is not tw.affine_grid:
        first = random(rng, (*first.shape[:-2], side, side), dtype)
    if operation is tw.dot:
        second = random(rng, first.shape, dtype)
    aligned, offset = (laid_out(first, layout) for layout in ("dense", "offset"))
    expected = device.run(operation, aligned, second)
    assert device.run(operation, offset, second).tobytes() == expected.tobytes()


@pytest.mark.large
@every(operation=OPERATIONS, emulated=False)
def test_batches_beyond_65535(device, rng, operation):
    first, second = arguments(operation, rng, (7,), ())
    many = device.run(operation, np.concatenate([first] * 10_000), second)
    for item in (many[:7], many[-7:]):
        formulas.assert_right(item, operation, first, second)
    np.testing.assert_allclose(many, np.concatenate([many[:7]] * 10_000), rtol=0, atol=1e-4)
