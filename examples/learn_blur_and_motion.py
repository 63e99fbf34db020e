"""Learns how a second image was blurred and moved, by gradient descent through tilewise.

The model is `convolve(warp_affine(sharp, matrix), mask)`. Without files it spoils a photograph of
its own, with a shake of the camera, a turn and some noise.
"""

import argparse

import numpy as np
import torch
from matplotlib.figure import Figure
from skimage import data, io

import tilewise

SIDE = 11  # Of the mask.


def matrix_of(motion: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """`motion` is how far the middle and the edges move, in pixels, so that one rate suits all."""
    centre = (torch.tensor(shape[::-1]) - 1) / 2
    linear = torch.eye(2) + motion[:, :2] / centre
    return torch.column_stack([linear, centre - linear @ centre + motion[:, 2]])


def spoil(sharp: torch.Tensor, motion: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    matrix = matrix_of(motion, sharp.shape)
    moved = tilewise.warp_affine(sharp, matrix, interpolation="cubic", boundary="reflect")
    return tilewise.convolve(moved, mask, "same", "reflect")


def centre_of(mask: torch.Tensor) -> torch.Tensor:
    offsets = torch.arange(SIDE) - SIDE // 2
    return torch.stack([mask.sum(0) @ offsets.float(), mask.sum(1) @ offsets.float()])


def made_up() -> tuple[np.ndarray, np.ndarray]:
    sharp = torch.tensor(data.camera()[80:272, 160:352] / 255, dtype=torch.float32)
    along = torch.linspace(-1, 1, 200)
    path = torch.stack([4 * along, 2.5 * torch.sin(3 * along)]).round().long() + SIDE // 2
    mask = torch.bincount(path[1] * SIDE + path[0], minlength=SIDE**2).reshape(SIDE, SIDE) / 200
    motion = torch.tensor([[0, -95.5 * np.radians(2), 3.5], [95.5 * np.radians(2), 0, -2.25]])
    spoilt = spoil(sharp, motion.float(), mask).numpy()
    return sharp.numpy(), np.random.default_rng(0).normal(spoilt, 0.005).astype(np.float32)


def learn(sharp: torch.Tensor, spoilt: torch.Tensor, steps: int) -> tuple[torch.Tensor, ...]:
    """The motion, the mask, and the loss at each step."""
    motion = torch.zeros(2, 3, requires_grad=True)
    logits = torch.zeros(SIDE, SIDE, requires_grad=True)
    optimiser = torch.optim.Adam([motion, logits], lr=0.2, betas=(0.9, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    losses = []
    for _ in range(steps):
        optimiser.zero_grad()
        mask = logits.flatten().softmax(0).reshape(SIDE, SIDE)
        error = (spoil(sharp, motion, mask) - spoilt)[SIDE:-SIDE, SIDE:-SIDE].square().mean()
        # A mask that is off centre would shift the image too, and that is the matrix's job.
        (error / sharp.var() + 0.01 * centre_of(mask).square().sum()).backward()
        optimiser.step()
        schedule.step()
        losses.append(error.detach())
    return motion.detach(), mask.detach(), torch.stack(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="the sharp image and the spoilt one")
    parser.add_argument("--steps", type=int, default=400, help="default: %(default)s")
    parser.add_argument("-o", "--output", default="learnt.png", help="default: %(default)s")
    options = parser.parse_args()
    if len(options.files) not in (0, 2) or options.steps < 1:
        parser.error("give two files or none, and at least one step")
    images = [io.imread(name, as_gray=True) for name in options.files] or made_up()
    sharp, spoilt = (torch.tensor(each.astype(np.float32)) for each in images)

    motion, mask, losses = learn(sharp, spoilt, options.steps)
    matrix = matrix_of(motion, sharp.shape)
    turn = torch.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1]).rad2deg()
    print(f"turned by {turn:.1f} degrees, and moved by ({motion[0, 2]:.2f}, {motion[1, 2]:.2f});")
    print(f"the error fell from {losses[0].sqrt():.4f} to {losses[-1].sqrt():.4f}")

    figure = Figure(figsize=(12, 3), layout="constrained")
    *frames, curve = figure.subplots(1, 5)
    pictures = {
        "sharp": sharp,
        "spoilt": spoilt,
        "the model of it": spoil(sharp, motion, mask),
        "the learnt mask": mask,
    }
    for axes, (title, picture) in zip(frames, pictures.items(), strict=True):
        axes.imshow(picture.numpy(), cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    curve.semilogy(losses.sqrt().numpy())
    curve.set(title="rms error", xlabel="step")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
