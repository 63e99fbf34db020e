"""What `track` takes and gives beyond its vectors."""

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

import tilewise as library
from peers import assert_same, load_mat

GRADIENT = np.array([[0.03, -0.02], [0.01, -0.01]])
WORDS = ["track", "b.npy", "a.npy"]


@pytest.fixture
def pair(tilewise, rng):
    """The image and its reference, which GRADIENT has deformed about its centre."""
    reference = ndimage.gaussian_filter(rng.random((128, 144)), 1.2, mode="wrap")
    back, centre = np.linalg.inv(np.eye(2) + GRADIENT)[::-1, ::-1], np.array([63.5, 71.5])
    image = ndimage.affine_transform(reference, back, centre - back @ centre, mode="grid-wrap")
    np.save("a.npy", reference)
    np.save("b.npy", image)
    return image, reference


def test_gradient_and_sigma(tilewise, pair):
    field = library.track(*pair)
    tilewise(*WORDS, "-o", "f.h5", "--gradient", "g.csv", "--sigma", "s.npy")
    assert_allclose(h5py.File("f.h5")["gradient"][...] - GRADIENT, 0, atol=4e-3)
    table = np.genfromtxt("g.csv", delimiter=",", names=True)
    assert_same(table["dx_by_y"], field.gradient[..., 0, 1].ravel())
    assert_same(np.load("s.npy"), field.sigma)
    tilewise(*WORDS, "-o", "f.mat")
    assert_same(load_mat("f.mat")["gradient"], field.gradient)


def test_mask(tilewise, pair):
    mask = np.ones(pair[0].shape, bool)
    mask[:, :60] = False
    np.save("mask.npy", mask)
    shift = tilewise.array(*WORDS, "--mask", "mask.npy")
    assert np.isnan(shift[:, 0]).all()
    assert_same(shift, library.track(*pair, mask=mask).shift)
    painted = np.dstack([0 * mask, mask, mask, mask | True]).astype("uint8") * 255
    Image.fromarray(painted).save("mask.png")
    assert_same(tilewise.array(*WORDS, "--mask", "mask.png"), shift)


def test_a_guess_in_each_of_its_forms(tilewise, pair):
    np.save("b.npy", np.roll(pair[1], (-7, 12), (0, 1)))
    words = [*WORDS, "--search", 3]
    tilewise("align", "b.npy", "a.npy", "-o", "m.csv")
    for name in "f.npy", "f.mat", "f.tif":
        tilewise(*words, "--guess", "11 -6", "-o", name)
    for guess in "11 -6", "m.csv", "f.npy", "f.mat:shift", "f.tif":
        shift = tilewise.array(*words, "--guess", guess)
        assert_allclose(shift[1:, :-1] - (12, -7), 0, atol=0.01, err_msg=guess)
    assert "keep its --window" in tilewise.refusal(*words, "--guess", "f.npy", "--window", 64)


def test_colours_move_together(tilewise, pair):
    for name, image in zip("ba", pair, strict=True):
        np.save(name, np.dstack([image, 2 * image, 0 * image]))
    shift = tilewise.array(*WORDS, "--channel-axis", -1, "--aligned", "c.npy", "--plot", "f.png")
    assert_allclose(shift, library.track(*pair).shift, atol=0.01)
    assert_allclose(np.load("c.npy")[40:-40, 40:-40, 1], 2 * pair[1][40:-40, 40:-40], atol=0.05)


def test_maps_of_strain_and_vorticity(tilewise, pair, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        Figure, "savefig", lambda f, path, **_: (drawn.append(f), open(path, "w").close())
    )
    strain = (GRADIENT + GRADIENT.T + GRADIENT.T @ GRADIENT) / 2
    for show, expected in {"strain": np.linalg.eigvalsh(strain)[-1], "vorticity": 0.03}.items():
        tilewise(*WORDS, "--plot", "f.png", "--show", show)
        assert_allclose(drawn[-1].axes[0].collections[0].get_array(), expected, atol=5e-3)
