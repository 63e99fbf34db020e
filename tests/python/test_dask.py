import os
import signal

import numpy as np
import pytest

import tilewise as tw
from devices import need_gpu
from formulas import BOUNDARIES, assert_right
from samples import BINARY, OPERATIONS, arguments, every, random

da = pytest.importorskip("dask.array")


def computed(lazy):
    assert isinstance(lazy, da.Array)
    values = np.asarray(lazy.compute())
    assert (values.shape, values.dtype) == (lazy.shape, lazy.dtype)
    return values


@every(operation=OPERATIONS, batch=[(), (7,)], chunks=[-1, 3], emulated=False)
def test_chunks_that_may_split_images_leave_no_seams(rng, operation, batch, chunks):
    first, second = arguments(operation, rng, batch, dtype="uint8")
    lazy = operation(da.from_array(first, chunks), second)
    assert_right(computed(lazy), operation, first, second)


@every(operation=BINARY, emulated=False)
def test_batches_broadcast_across_unlike_chunks(rng, operation):
    first, second = arguments(operation, rng, (5, 1, 4), (3, 4))
    for given in [
        (da.from_array(first, {0: 2, 2: 3}), da.from_array(second, {0: 1, 1: 2})),
        (first, da.from_array(second, 2)),
    ]:
        assert_right(computed(operation(*given)), operation, first, second)


def test_nothing_runs_until_asked_and_then_only_the_chunks_needed():
    made = []

    def make(block_id):
        made.append(block_id[0])
        return np.ones((10, 8, 8), "f4")

    images = da.map_blocks(make, chunks=((10,) * 5, 8, 8), meta=np.empty((0, 0, 0), "f4"))
    lazy = tw.convolve(images, [[1, 2]], "valid", dtype="float64")
    assert (lazy.chunks, lazy.dtype, made) == (((10,) * 5, (8,), (7,)), np.float64, [])
    assert (lazy[20:30].compute() == 3).all()
    assert made == [2]


def assert_same_as_whole(lazy, expected):
    """Every chunk too must have the shape that the array claims."""
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    blocks = da.compute(*lazy.to_delayed().flat)
    for block, key in zip(blocks, da.core.slices_from_chunks(lazy.chunks), strict=True):
        assert block.shape == expected[key].shape
        np.testing.assert_allclose(block, expected[key], atol=1e-12)


@every(
    mode=["full", "same", "valid"],
    boundary=BOUNDARIES,
    size=[(1, 2), (4, 5), (9, 12)],
    emulated=False,
)
def test_halos(rng, mode, boundary, size):
    images, masks = rng.random((2, 1, 17, 13)), rng.random((3, *size))
    lazy = da.from_array(images, (2, 1, (5, 1, 6, 5), (7, 4, 2)))
    for call in [
        lambda x: tw.convolve(x, masks, mode, boundary, 2),
        lambda x: tw.correlate(x, masks[0], mode, boundary, 2),
        lambda x: tw.box_mean(x, size, mode, boundary, 2),
    ][: 3 if boundary in ("constant", "wrap") else 1]:
        assert_same_as_whole(call(lazy), call(images))


@every(boundary=BOUNDARIES, sigma=[(0, 0.7), (1.2, 9)], emulated=False)
def test_halos_of_gaussian(rng, boundary, sigma):
    images = rng.random((24, 20))
    lazy = tw.gaussian(da.from_array(images, (6, 5)), sigma, (0, 1), boundary, 2)
    assert lazy.chunks[0] == (6,) * 4
    assert_same_as_whole(lazy, tw.gaussian(images, sigma, (0, 1), boundary, 2))


def test_a_corner_of_a_mosaic_reads_only_its_neighbours():
    made = set()

    def make(block_id):
        made.add(block_id)
        return np.ones((50, 50), "f4")

    mosaic = da.map_blocks(make, chunks=((50,) * 20,) * 2, meta=np.empty((0, 0), "f4"))
    lazy = tw.box_mean(mosaic, 9, "same", "reflect")
    assert lazy.chunks == mosaic.chunks
    np.testing.assert_allclose(lazy[:50, :50].compute(), 1, rtol=1e-6)
    assert made == {(0, 0), (0, 1), (1, 0), (1, 1)}


def test_chunks_do_not_grow():
    year = da.zeros((8760, 72, 144), dtype="f4", chunks=(8760, 24, 24))
    assert tw.box_mean(year, 3, "same").chunks == year.chunks
    assert tw.warp_affine(year, np.eye(3)).chunksize == (8760 // 18, 72, 144)


def test_calls_with_other_options_are_other_tasks():
    images = da.ones((2, 3, 3))
    sums = [tw.box_sum(images, 3, "same", fill=fill)[0, 0, 0] for fill in (0, 1)]
    assert da.compute(*sums) == (4, 9)


@every(count=[4000, 1], emulated=False)
def test_weighted_sum_is_a_tree_along_k(rng, count):
    stack, weights = random(rng, (count, 4, 5)), random(rng, 4000)
    lazy = tw.weighted_sum(da.from_array(stack, (40, 4, 5)), da.from_array(weights, 40))
    assert_right(computed(lazy), tw.weighted_sum, stack, weights)
    inputs_of_tasks = lazy.__dask_graph__().get_all_dependencies().values()
    assert max(map(len, inputs_of_tasks)) <= 16


@every(batch=[(), (5,)], emulated=False)
def test_motion_is_lazy_too(rng, batch):
    reference = tw.box_mean(random(rng, (64, 70)), 3, "same", "wrap")
    images = np.roll(reference, (1, 2), (0, 1)) + 0.05 * random(rng, (*batch, 64, 70))
    images[..., :40, :40] = 0  # So that not every status is ok.

    def results(frames):
        field = tw.track(frames, reference, 16, 3, mask=reference < 0.6, guess=(1, 1))
        found = tw.locate(frames, reference[4:-4, 4:-4])
        return [
            *(field.centres, field.shift, field.score, field.status, field.points((9, 30))),
            *(field.gradient, field.sigma, field.strain, field.vorticity),
            tw.track(frames, reference, 20, 2, guess=field).shift,
            *(found.shift, found.score, found.status),
            *(field.status == tw.Status.ok, field.status != tw.Status.ok),
            tw.align(frames, reference),
            tw.windows(frames, (8, 6), 5),
        ]

    lazy = da.from_array(images, (2, 40, 40)[-images.ndim :])
    for result, expected in zip(results(lazy), results(images), strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(computed(result), expected, atol=1e-4)


def test_errors_come_at_once():
    images = da.ones((100, 8, 8), chunks=(10, 8, 8))
    with pytest.raises(ValueError, match=r"convolve: .* images \(100,\) and masks \(4,\)"):
        tw.convolve(images, np.ones((4, 3, 3)))
    with pytest.raises(ValueError, match=r"convolve: masks has shape \(3,\)"):
        tw.convolve(images, [1, 2, 1])
    with pytest.raises(ValueError, match="weighted_sum: .* K = 100 .* K = 1"):
        tw.weighted_sum(images, [1])
    with pytest.raises(TypeError, match="box_sum: images is complex"):
        tw.box_sum(images * 1j, 3)
    with pytest.raises(TypeError, match="windows: images is complex"):
        tw.windows(images * 1j, 3)
    with pytest.raises(ValueError, match=r"locate: templates \(8, 8\) .* regions \(100, 8, 8\)"):
        tw.locate(images, np.ones((8, 8)))
    with pytest.raises(TypeError, match="box_sum: out .* dask.array.store"):
        tw.box_sum(images, 3, out=np.empty((100, 6, 6)))
    with pytest.raises(ValueError, match="box_sum: .* compute_chunk_sizes"):
        tw.box_sum(images[images[:, 0, 0] > 0], 3)


def test_a_cluster_that_loses_a_worker(rng, tmp_path):
    distributed = pytest.importorskip("distributed")
    stack, mask, weights = random(rng, (60, 8, 8)), random(rng, (3, 3)), random(rng, 60)
    killed = tmp_path / "killed"

    def kill_own_worker_once(chunk, block_id=None):
        if block_id[0] == 7 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    smooth = tw.convolve(da.from_array(stack, (5, 8, 8)), mask)
    smooth = smooth.map_blocks(kill_own_worker_once, meta=smooth._meta)
    with distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
    ):
        total = computed(tw.weighted_sum(smooth, weights))
    assert killed.exists()
    assert_right(total, tw.weighted_sum, tw.convolve(stack, mask), weights)


def test_cupy_chunks(rng, monkeypatch):
    need_gpu()
    cupy = pytest.importorskip("cupy")
    stack, mask, weights = random(rng, (60, 8, 8)), random(rng, (3, 3)), random(rng, 60)
    smooth = tw.convolve(da.from_array(cupy.asarray(stack), (20, 8, 8)), mask)
    values, total = da.compute(smooth, tw.weighted_sum(smooth, weights))
    assert_right(values.get(), tw.convolve, stack, mask)
    assert_right(total.get(), tw.weighted_sum, values.get(), weights)
    monkeypatch.setattr("tilewise._dask.CHUNK_BYTES", stack.nbytes // 4)
    matrices = np.eye(2, 3) + rng.random((60, 2, 3)) / 9
    mean = tw.stack(da.from_array(cupy.asarray(stack)), matrices).compute()
    np.testing.assert_allclose(mean.get(), tw.stack(stack, matrices), atol=1e-5)


@pytest.mark.emulated
def test_host_chunks_go_through_the_gpu(rng):
    need_gpu()
    images = random(rng, (6, 9, 9))
    lazy = tw.box_sum(da.from_array(images, (3, 9, 9)), 3, device="cuda")
    assert_right(computed(lazy), tw.box_sum, images, 3)


def test_a_movie_in_chunks(rng):
    scene = tw.box_mean(random(rng, (64, 70)), 3, "same", "wrap")
    movies = np.array([[np.roll(scene, i * sign, 1) for i in range(5)] for sign in (1, -1)])
    lazy = da.from_array(movies, (2, 2, 40, 70))
    matrices = tw.align(lazy)
    np.testing.assert_array_equal(computed(matrices), tw.align(movies))
    for given in matrices, np.eye(2, 3):
        mean = tw.stack(lazy, given, np.arange(5))
        np.testing.assert_array_equal(computed(mean), tw.stack(movies, np.asarray(given), range(5)))


@every(frames_in_a_run=[1, 3], emulated=False)
def test_a_movie_beyond_a_chunk_goes_in_runs(rng, monkeypatch, frames_in_a_run):
    scene = tw.box_mean(random(rng, (64, 70)), 3, "same", "wrap")
    movies = np.array([[np.roll(scene, i * sign, 1) for i in range(7)] for sign in (1, -1)])
    monkeypatch.setattr("tilewise._dask.CHUNK_BYTES", frames_in_a_run * scene.nbytes)
    lazy, mask = da.from_array(movies, (2, 2, 40, 70)), np.ones(scene.shape, bool)
    matrices, scores = tw.align(lazy, mask=mask, return_score=True)
    assert matrices.chunksize == (1, frames_in_a_run, 2, 3)
    np.testing.assert_allclose(computed(matrices), tw.align(movies), atol=0.01)
    np.testing.assert_allclose(computed(scores), 1, atol=0.02)
    for given in (matrices, np.arange(7)), (np.eye(2, 3) + 0.01, None):
        expected = tw.stack(movies, np.asarray(given[0]), given[1])
        np.testing.assert_allclose(computed(tw.stack(lazy, *given)), expected, atol=1e-6)


@every(axis=[-1, 1, 0], emulated=False)
def test_colours(rng, axis):
    images = np.moveaxis(rng.integers(0, 256, (2, 40, 39, 3), "uint8"), -1, axis)
    lazy = da.from_array(images, [{2: 1, 3: 2, 39: 36}.get(side, -1) for side in images.shape])
    matrices, masks = rng.random((2, 2, 3)), rng.random((2, 3, 2)) / 3
    for call in [
        lambda x, **given: tw.convolve(x, masks, "same", "wrap", **given),
        lambda x, **given: tw.match(x, masks, "sad", **given),
        lambda x, **given: tw.warp_affine(x, matrices, **given),
        lambda x, **given: tw.resize(x, (9, 50), **given),
        lambda x, **given: tw.weighted_sum(x, [4, -3], **given),
    ]:
        for dtype in "float64", "uint8":
            given = {"channel_axis": axis, "dtype": dtype}
            assert_same_as_whole(call(lazy, **given), call(images, **given))


def test_only_the_whole_may_look_like_a_photograph(rng):
    with pytest.raises(ValueError, match="box_sum: images .* channel_axis=-1"):
        tw.box_sum(da.ones((40, 40, 3), chunks=9), 1)
    images = rng.random((40, 40, 39))
    assert_same_as_whole(tw.box_sum(da.from_array(images, (40, 40, 36)), 1), images)


@every(axis=[-1, 0], frames_in_a_run=[2, 9], emulated=False)
def test_colours_move_together(rng, monkeypatch, axis, frames_in_a_run):
    scene = tw.box_mean(random(rng, (64, 70, 3)), 3, "same", "wrap", channel_axis=-1)
    movie = np.moveaxis([np.roll(scene, i, 1) for i in range(5)], -1, axis)
    monkeypatch.setattr("tilewise._dask.CHUNK_BYTES", frames_in_a_run * scene.nbytes)
    lazy, matrices = da.from_array(movie, (2, 2, -1, -1)), tw.align(movie, channel_axis=axis)
    np.testing.assert_allclose(computed(tw.align(lazy, channel_axis=axis)), matrices, atol=0.01)
    mean = computed(tw.stack(lazy, matrices, channel_axis=axis))
    np.testing.assert_allclose(mean, tw.stack(movie, matrices, channel_axis=axis), atol=1e-6)
    reference = movie[2] if axis else movie[:, 2]
    onto_one = computed(tw.align(lazy, reference, channel_axis=axis))
    np.testing.assert_allclose(onto_one, matrices, atol=0.01)
