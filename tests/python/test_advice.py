"""Following the library's messages works. test_remedies.py does the same for the frameworks'."""

import ast
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise as tw
from devices import is_emulated, need_gpu, run_python
from formulas import assert_right
from samples import BINARY, arguments, every, random
from tilewise import _core

X = np.arange(20, dtype="f4").reshape(4, 5)


def advice(pattern, operation, *given, **keywords):
    """The groups of a pattern that the call's message must have."""
    with pytest.raises((TypeError, ValueError), match=pattern) as caught:
        operation(*given, **keywords)
    return re.search(pattern, str(caught.value)).groups()


@every(
    operation=[*BINARY, tw.locate, tw.track, tw.align],
    batches=[
        ((4,), (3,), (4, 3)),
        ((4, 3), (4,), (4, 3)),
        ((4,), (4, 3), (4, 3)),
        ((2, 3), (4,), (2, 3, 4)),
        ((2,), (3, 4), (2, 3, 4)),
        ((2, 1, 3), (2, 4), (2, 4, 3)),
    ],
    emulated=False,
)
def test_batches_that_do_not_broadcast(rng, operation, batches):
    first, second, expected = batches
    if operation in BINARY:
        given = arguments(operation, rng, first, second)
    else:
        side = 8 if operation is tw.locate else 50
        given = random(rng, (*first, 50, 50)), random(rng, (*second, side, side))
    record = _core.signatures[operation.__name__]
    arrays = {each.name: array for each, array in zip(record.inputs, given, strict=False)}
    expression, name = advice(r"pass ((\w+)\[.*\])$", operation, *given)
    arrays[name] = eval(expression, dict(arrays))
    result = operation(**arrays)
    assert getattr(result, "score", result).shape[: len(expected)] == expected
    if operation in BINARY:
        assert_right(result, operation, *arrays.values())


def test_too_many_batch_axes():
    images, masks = np.ones((2,) * 5 + (1, 1)), np.ones((3,) * 4 + (1, 1))
    advice("equal in both, or 1 in one$", tw.convolve, images, masks)
    assert tw.convolve(images, masks[:2, :1, :2, :1]).shape == images.shape
    images = np.ones((2,) * 9 + (1, 1))
    advice("merge some by reshaping", tw.box_sum, images, 1)
    assert tw.box_sum(images.reshape(-1, 1, 1), 1).sum() == 512


@every(dtype=["f8", "i1", "i4"], emulated=False)
def test_an_out_of_another_type(dtype):
    out = np.empty_like(X, dtype)
    own, other = advice(r"out of (\w+)(?:, or set dtype to (\w+))?$", tw.box_sum, X, 1, out=out)
    assert_array_equal(tw.box_sum(X, 1, out=out.astype(own)), X)
    assert (other is not None) == (dtype == "f8")
    if other:
        assert_array_equal(tw.box_sum(X, 1, out=out, dtype=other), X)


def test_an_out_that_overlaps():
    repeats = np.lib.stride_tricks.as_strided(X.copy(), strides=(0, 4))
    for out, words in [(X, "memory of its own"), (repeats, "an ordinary array")]:
        advice(words, tw.box_sum, X, 1, out=out)
        assert_array_equal(tw.box_sum(X, 1, out=out.copy()), X)


def test_integer_sums_that_cannot_be_exact():
    for images, *options in [
        (X.astype("u1"), 2, "full", "constant", 0.5),
        (X.astype("i4"), 2**16, "same", "wrap"),
    ]:
        (dtype,) = advice(r"pass dtype (\w+)$", tw.box_sum, images, *options)
        assert_array_equal(
            tw.box_sum(images, *options, dtype=dtype), tw.box_sum(images.astype("f8"), *options)
        )


def test_the_words_and_types_that_a_message_lists():
    for operation, given, option in [
        (tw.convolve, (X, X), "mode"),
        (tw.convolve, (X, X), "boundary"),
        (tw.match, (X, X), "metric"),
        (tw.warp_affine, (X, np.eye(3)), "interpolation"),
    ]:
        (words,) = advice("one of (.*)$", operation, *given, **{option: "?"})
        for word in ast.literal_eval(words):
            assert_right(operation(*given, **{option: word}), operation, *given, **{option: word})
    for images in (X, X.astype("u1")):
        (types,) = advice("it must be (.*)$", tw.box_sum, images, 1, dtype="i1")
        for dtype in set(re.split(", | or ", types)) - {"bfloat16"}:  # NumPy has none.
            assert tw.box_sum(images, 1, dtype=dtype).dtype == dtype


def test_windows_and_templates_that_do_not_fit():
    for mode in advice("use '(.*)' or '(.*)'", tw.correlate, X, X.T, "valid"):
        assert_right(tw.correlate(X, X.T, mode), tw.correlate, X, X.T, mode)
    (size,) = advice("at most (.*)$", tw.windows, X, 5)
    assert_array_equal(tw.windows(X, ast.literal_eval(size))[0, 0], X)
    advice("which is empty", tw.windows, X[:0], 1)
    for operation in (tw.match, tw.locate):
        advice("the larger images come first", operation, X[:3], X)
        advice("crop the templates to be the smaller", operation, X, X.T)
        for templates in (X[:3], X.T[:3]):
            found = operation(X, templates, "ssd")
            assert np.min(getattr(found, "score", found)) == tw.match(X, templates, "ssd").min()


def test_sizes_that_must_agree():
    advice("give each matrix a weight", tw.weighted_sum, [X, X], [1, 2, 3])
    assert_array_equal(tw.weighted_sum([X, X], [1, 2]), 3 * X)


def test_motion(rng):
    scene = tw.box_mean(random(rng, (70, 70)), 3)
    reference, image = scene[2:, 1:-1][:64, :64], scene[:64, :64]  # Moved by (1, 2).

    advice("by one pixel more than the largest shift", tw.locate, image, reference)
    assert_allclose(tw.locate(image, reference[3:-3, 3:-3]).shift, (1, 2), atol=0.01)
    (metric,) = advice(r"use '(\w+)', or call match", tw.track, image, reference, metric="product")
    assert_allclose(tw.track(image, reference, metric=metric).shift[0, 0], (1, 2), atol=0.01)
    advice("crop them to one size", tw.align, scene, reference)
    assert_allclose(tw.align(scene[:64, :64], reference)[:, 2], (-1, -2), atol=0.01)
    advice("locate, with the middle of the reference", tw.align, image[:20], reference[:20])
    assert_allclose(tw.locate(image[:20], reference[5:15, 5:-5]).shift, (1, 2), atol=0.01)


@every(shape=[(20, 20), (49, 300), (5, 1), (1, 6), (7, 12)], search=[8, (0, 30)], emulated=False)
def test_a_search_that_does_not_fit(rng, shape, search):
    image = random(rng, shape)
    if (shape, search) == ((49, 300), (0, 30)):
        image = image[:, :45]
    if (shape, search) == ((5, 1), (0, 30)):
        advice("at least 5 pixels", tw.track, image, image, search=search)
        image = image.T
    sizes = advice(r"; window (.*) and search (.*) fit$", tw.track, image, image, search=search)
    assert tw.track(image, image, *map(ast.literal_eval, sizes)).score.size > 0


def test_matrices_that_are_not_affine():
    shift = np.array([[1.0, 0, 1], [0, 1, 0], [0, 0, 1]])
    (expression,) = advice("pass (matrices.*)$", tw.warp_affine, X, shift.T)
    advice("divide it by its last element", tw.warp_affine, X, 2 * shift)
    for mended in (eval(expression, {"matrices": shift.T}), 2 * shift / 2):
        assert_array_equal(tw.warp_affine(X, mended)[:, 1:], X[:, :-1])


def test_dask():
    da = pytest.importorskip("dask.array")
    lazy, out = da.from_array(np.stack([X, -X]), (1, 4, 5)), np.zeros((2, 4, 5), "f4")
    advice("use dask.array.store", tw.box_sum, lazy, 1, out=out)
    da.store(tw.box_sum(lazy, 1), out)
    assert_array_equal(out, [X, -X])
    unknown = lazy[lazy[:, 1, 1] > 0]
    advice(r"call its compute_chunk_sizes\(\)", tw.box_sum, unknown, 1)
    assert_array_equal(tw.box_sum(unknown.compute_chunk_sizes(), 1), [X])


def test_masks_beside_and_in_dask_arrays():
    da = pytest.importorskip("dask.array")
    lazy, masked = da.ones((4, 5)), np.ma.masked_equal(X, 3)
    for other in (masked, [masked, masked], da.ma.masked_equal(da.from_array(X), 3)):
        advice("^dot: b .*mask", tw.dot, lazy, other)
        advice("^dot: a .*mask", tw.dot, other, lazy)
    advice("^windows: images .*dask.array.ma.filled", tw.windows, other, 2)
    assert np.isnan(tw.dot(lazy, da.ma.filled(other, np.nan)).compute())


@pytest.mark.emulated
def test_arrays_in_different_places():
    need_gpu()
    cupy = pytest.importorskip("cupy")
    there = cupy.asarray(X)
    advice("move them to one device", tw.dot, there, X)
    advice("move it or omit device", tw.dot, there, there, device="cpu")
    advice("they must be on one device", tw.box_sum, X, 1, out=there)
    assert tw.dot(there, cupy.asarray(X)).get() == tw.dot(there.get(), X, device="cpu") == 2470
    assert_array_equal(tw.box_sum(cupy.asarray(X), 1, out=there).get(), X)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("first_card", "setting", "outcome"),
    [
        ("sm_61", "", "^4.0$"),
        ("sm_61", "torch, cupy = framework(0), framework(0)", "^4.0$"),
        ("sm_90", "torch, cupy = framework(1), framework(77)", "^4.0$"),
        ("sm_90", "torch, cupy = framework(77), framework(0)", "77"),
        ("sm_90", "torch, cupy = framework(0), framework(77)", "77"),
    ],
)
def test_which_card_cuda_means(first_card, setting, outcome):
    """A card that is not there shows in the error."""
    if not is_emulated():
        pytest.skip("needs the emulator's cards")
    code = f"""
        import sys, types, numpy as np, tilewise as tw
        def framework(card):
            made = types.SimpleNamespace(is_initialized=lambda: True)
            made.current_device = made.getDevice = lambda: card
            made.cuda = made.runtime = made
            return made
        torch = cupy = None
        {setting}
        sys.modules.update(torch=torch, cupy=cupy)
        try:
            print(tw.dot(np.ones((2, 2)), np.ones((2, 2)), device="cuda"))
        except (RuntimeError, ValueError) as error:
            print(error)
    """
    cards = {"TILEWISE_EMULATOR_GPUS": "2", "TILEWISE_EMULATOR_FIRST_CARD": first_card}
    assert re.search(outcome, run_python(code, **cards))
