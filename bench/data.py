"""Makes the arrays that a Case describes, on the machine that will read them."""

import math

import numpy as np

from bench.case import Case, Operand, Shape
from bench.machine import Array, Machine

NAMED_MASKS = {
    "sharpen": [[0, -1, 0], [-1, 5, -1], [0, -1, 0]],
    "sobel": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
}


def make_arrays(machine: Machine, case: Case) -> list[Array]:
    """In the shapes of `case.planar`."""
    return [_make(machine, operand, seed) for seed, operand in enumerate(case.planar.operands)]


def _make(machine: Machine, operand: Operand, seed: int) -> Array:
    def noise(shape: Shape, skip: int = 0) -> Array:
        return machine.random(math.prod(shape) + skip, operand.dtype, seed)[skip:].reshape(shape)

    match operand.kind:
        case "offset":
            return noise(operand.shape, skip=1)
        case "cropped":
            *batch, rows, cols = operand.shape
            return noise((*batch, rows + 2, cols + 3))[..., 1:-1, 1:-2]
        case "windows":
            (step,), pitch = operand.arguments, operand.frame[1]
            frame = noise(operand.frame)
            return machine.strided(frame, operand.shape, (step * pitch, step, pitch, 1))
        case "channels_last":
            *batch, colours, rows, cols = operand.shape
            return machine.xp.moveaxis(noise((*batch, rows, cols, colours)), -1, -3)
        case "turns":
            batch_shape = operand.shape[:-2]
            angles = (
                np.random.default_rng(seed).uniform(0.4, 0.6, batch_shape) if batch_shape else 0.5
            )
            matrices = _turns(angles, *operand.arguments).astype(operand.dtype)
            return machine.xp.asarray(matrices, device=machine.device)
        case "zooms":
            (factor,) = operand.arguments
            # Off the pixels' edges, where peers would round the other way.
            matrix = np.array([[factor, 0, 0.13], [0, factor, 0.07]], operand.dtype)
            return machine.xp.asarray(matrix, device=machine.device)
        case "points":
            rows, cols = operand.shape[-3:-1]
            turn = _turns(0.1, rows, cols)
            points = noise(operand.shape) / 2
            along_x = np.arange(cols)[:, None] * turn[:, 0] + turn[:, 2]
            along_y = np.arange(rows)[:, None, None] * turn[:, 1]
            for part in along_x, along_y:
                points += machine.xp.asarray(part.astype(operand.dtype), device=machine.device)
            return points
        case "scene":
            return _scene(machine, operand, noise(operand.shape))
        case kind if kind in _MADE_ON_THE_HOST:
            values = np.asarray(_MADE_ON_THE_HOST[kind](operand), operand.dtype)
            return machine.xp.asarray(values, device=machine.device)
    return noise(operand.shape)


def wave_shifts(operand: Operand) -> Array:
    """The (x, y) by which each item of `waves` or `scene` is moved."""
    batch = operand.shape[:-2]
    return np.cos(np.arange(math.prod(batch))).reshape(*batch, 1) * operand.arguments


def _waves(operand: Operand) -> Array:
    """The same texture about the centre of every size of image, in a 12-bit camera's range."""
    count, (rows, cols) = 200, operand.shape[-2:]
    generator = np.random.default_rng(0)
    across, down = generator.uniform(-1.5, 1.5, (2, count))  # Radians a pixel.
    phases = generator.uniform(0, 2 * np.pi, count)
    shifts = wave_shifts(operand)
    x = np.arange(cols) - (cols - 1) / 2 - shifts[..., :1]
    y = np.arange(rows) - (rows - 1) / 2 - shifts[..., 1:]
    along_y = np.exp(1j * (y[..., :, None] * down + phases))
    along_x = np.exp(1j * x[..., None, :] * across[:, None])
    return 2048 + 30 * (along_y @ along_x).real


def _scene(machine: Machine, operand: Operand, noise: Array) -> Array:
    """Noise whose spectrum falls as a photograph's. It repeats beyond its edges."""
    xp, (rows, cols) = machine.xp, operand.shape[-2:]
    down, across = 2 * np.pi * np.fft.fftfreq(rows)[:, None], 2 * np.pi * np.fft.rfftfreq(cols)
    radii = np.hypot(down, across)
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(radii.shape) - radii**2 / 4)
    spectrum /= np.sqrt(radii + 0.05)
    spectrum *= 300 * rows * cols / np.sqrt(2 * (abs(spectrum) ** 2).sum())
    x, y = np.moveaxis(wave_shifts(operand)[..., None, None], -3, 0)
    factors = spectrum, np.exp(-1j * x * across), np.exp(-1j * y * down)
    still, along_x, along_y = (xp.asarray(f.astype("c8"), device=machine.device) for f in factors)
    return xp.fft.irfft2(still * along_x * along_y, (rows, cols)) + 2048 + 10 * noise


def _flow(operand: Operand) -> Array:
    *batch, rows, cols, _ = operand.shape
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, *batch, 1, 1, 2))
    y, x = np.ogrid[:rows, :cols]
    centres = np.stack(np.broadcast_arrays(x, y), -1)
    return centres + 4 * np.sin(x[..., None] / 25 + phases[0]) * np.sin(
        y[..., None] / 20 + phases[1]
    )


def _tilts(operand: Operand) -> Array:
    rows, cols = operand.arguments
    return [[1.1, 0.1, -0.03 * cols], [0.02, 1.2, -0.02 * rows], [0.05 / cols, 0.2 / rows, 1]]


def _picture(operand: Operand) -> Array:
    """scikit-image's astronaut, a ninth of which is black; its Hubble field; or a star in every
    2,000 pixels, over four decades of brightness, with nothing between them."""
    from skimage import data

    (name,), (rows, cols) = operand.arguments, operand.shape
    if name == "stars":
        generator, stars = np.random.default_rng(0), np.zeros(rows * cols, np.float32)
        places = generator.integers(rows * cols, size=rows * cols // 2000 + 1)
        stars[places] = 10 ** generator.uniform(0, 4, len(places))
        return stars.reshape(rows, cols)
    green = {"photograph": data.astronaut, "field": data.hubble_deep_field}[name]()[..., 1]
    return np.pad(green, ((0, rows), (0, cols)), "symmetric")[:rows, :cols]


def _psf(operand: Operand) -> Array:
    """Moffat's profile, whose wings fall by four decades."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in operand.shape), indexing="ij")
    profile = (1 + 20 * (x * x + y * y)) ** -2.5
    return profile / profile.sum()


def _turns(angles: Array, rows: int, cols: int) -> Array:
    cos, sin = np.cos(angles), np.sin(angles)
    x, y = (cols - 1) / 2, (rows - 1) / 2
    entries = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y]
    return np.stack(entries, -1).reshape(*np.shape(angles), 2, 3)


_MADE_ON_THE_HOST = {
    "tilts": _tilts,
    "flow": _flow,
    "waves": _waves,
    "picture": _picture,
    "psf": _psf,
    "named": lambda operand: NAMED_MASKS[operand.arguments[0]],
}
