import numpy as np
import pytest

import tilewise as tw
from samples import OPERATIONS, arguments, every

xr = pytest.importorskip("xarray")


@pytest.fixture
def movie(rng):
    y, x = np.arange(40) * 0.5, 100 + np.arange(48)
    coords = {"time": [10, 20, 30], "y": y, "x": x, "run": 7, "r": (("y", "x"), y[:, None] + x)}
    values = np.stack([rng.random((40, 48))] * 3)
    return xr.DataArray(values, coords, ("time", "y", "x"), "heat", {"units": "K"})


@every(operation=OPERATIONS, emulated=False)
def test_values_are_those_of_the_data(rng, operation):
    first, second = arguments(operation, rng, (4,))
    result = operation(xr.DataArray(first), second)
    assert isinstance(result, xr.DataArray)
    np.testing.assert_array_equal(result, operation(first, second))


def test_labels_follow_their_pixels(movie):
    one = np.zeros((3, 5))
    one[1, 2] = 1
    xr.testing.assert_identical(tw.convolve(movie, one, "same"), movie)
    xr.testing.assert_identical(tw.correlate(movie, one, "valid"), movie[:, 1:-1, 2:-2])
    xr.testing.assert_identical(tw.gaussian(movie, 0), movie)
    xr.testing.assert_identical(tw.weighted_sum(movie, [0, 1, 0]), movie[1].drop_vars("time"))


def test_labels_that_no_longer_hold_are_dropped(movie):
    for result, coords in [
        (tw.box_sum(movie, 3, "full"), set()),
        (tw.box_sum(movie, (2, 3)), {"x"}),
        (tw.warp_affine(movie, [[1, 0, 2], [0, 1, 0]]), set()),
    ]:
        assert result.dims == movie.dims
        assert set(result.coords) == {"time", "run"} | coords
    assert tw.match(movie, movie[0, :5, :5]).attrs == {}
    assert tw.dot(movie, movie).dims == ("time",)


def test_the_other_operand_labels_the_axes_that_it_brings(movie, rng):
    bank = xr.DataArray(rng.random((2, 3, 3)), {"mask": ["a", "b"]}, ("mask", "i", "j"))
    result = tw.convolve(movie.expand_dims("new", 1), bank, "same")
    assert result.dims == ("time", "mask", "y", "x")
    np.testing.assert_allclose(result.sel(mask="b"), tw.convolve(movie, bank[1], "same"))
    points = xr.DataArray(rng.random((2, 3, 2)), {"lat": [5, 6]}, ("lat", "lon", "xy"))
    assert tw.remap(movie, points).sel(lat=6).dims == ("time", "lon")


def test_dims_that_would_pair_up_crosswise(movie):
    with pytest.raises(ValueError, match="dot: .* 'time' of b"):
        tw.dot(movie.expand_dims({"z": 3}, 1), movie)


def test_motion(movie):
    moved = movie.roll(x=2)
    field = tw.track(moved, movie[0], 16, 3)
    assert field.shift.dims == ("time", "y", "x", "xy")
    np.testing.assert_allclose(field.shift.sel(time=20, xy="x"), 2, atol=0.01)
    assert field.gradient.dims == field.strain.dims == ("time", "y", "x", "xy", "by")
    assert field.vorticity.dims == field.status.dims
    np.testing.assert_array_equal(field.gradient.sel(xy="y", by="x"), field.gradient[..., 1, 0])
    for guess in field, tw.align(moved, movie[0]):
        again = tw.track(moved, movie[0], 16, 3, guess=guess)
        xr.testing.assert_allclose(again.shift, field.shift, atol=0.01)
    assert (field.status == tw.Status.ok).all()
    back = tw.remap(moved, field.points((40, 48)))
    assert back.dims == movie.dims
    np.testing.assert_allclose(back[..., :-3], movie[..., :-3], atol=0.02)
    assert tw.align(moved, movie[0]).dims == ("time", "matrix_row", "matrix_column")
    assert tw.windows(movie, 8).dims == ("time", "y", "x", "y_in_window", "x_in_window")


def test_lazy_stays_lazy(movie):
    pytest.importorskip("dask.array")
    lazy = movie.chunk(y=20, x=16)
    result = tw.box_mean(lazy, 3, "same")
    assert result.chunks == lazy.chunks
    xr.testing.assert_allclose(result.compute(), tw.box_mean(movie, 3, "same"))


def test_out_is_returned_as_it_came(movie):
    out = np.empty(movie.shape)
    assert tw.gaussian(movie, 0, out=out) is out
    np.testing.assert_array_equal(out, movie)


def test_a_stacked_movie_keeps_its_grid(movie):
    movies = movie.expand_dims({"well": ["a", "b"]})
    matrices = tw.align(movies)
    assert matrices.dims[:2] == ("well", "time")
    xr.testing.assert_allclose(tw.stack(movies, matrices.round(2)), movies[:, 0].drop_vars("time"))


@every(place=[0, 1, 3], emulated=False)
def test_colours_keep_their_place_and_labels(movie, place):
    photos = (movie * xr.DataArray([1, 2, 3], {"band": list("rgb")})).rename("heat")
    photos = photos.transpose(*movie.dims[:place], "band", *movie.dims[place:])
    gains = xr.DataArray(np.ones((3, 1, 1)), {"time": movie.time}, ("time", "i", "j"))
    xr.testing.assert_equal(tw.convolve(photos, gains, channel_axis=place), photos)
    first = tw.weighted_sum(photos, [1, 0, 0], channel_axis=place)
    xr.testing.assert_equal(first, photos.isel(time=0, drop=True))
    matrices = tw.align(photos, channel_axis=place)
    assert matrices.dims == ("time", "matrix_row", "matrix_column")
    xr.testing.assert_allclose(tw.stack(photos, matrices.round(2), channel_axis=place), first)


def test_even_coordinates_follow_a_resize(movie):
    movie = movie.drop_vars("r")
    xr.testing.assert_allclose(tw.resize(movie, (20, 16), "area"), movie.coarsen(y=2, x=3).mean())
    uneven = movie.assign_coords(x=movie.x**2)
    assert set(tw.resize(uneven, (40, 16)).coords) == {"time", "run", "y"}
