"""Peers that measure motion. Most refine by three points an axis, or not at all."""

from types import ModuleType

import numpy as np

import tilewise
from bench.case import Case
from bench.machine import Array, Run

FRAMES_AT_ONCE = 2  # On the CPU, so that their spectra stay in the cache.


def _regions_and_templates(case: Case, first: Array, second: Array) -> tuple[Array, Array]:
    if case.operation == "locate":
        return first, second
    regions, templates = case.matching.operands
    (step,), margin = regions.arguments, (regions.shape[-1] - templates.shape[-1]) // 2
    inner = second[..., margin:-margin, margin:-margin]
    return (
        tilewise.windows(first, regions.shape[-2:], step),
        tilewise.windows(inner, templates.shape[-2:], step),
    )


def _peaks(xp: ModuleType, scores: Array) -> Array:
    *batch, rows, cols = scores.shape
    maps = scores.reshape(-1, rows * cols)
    items, best = xp.arange(len(maps), device=maps.device), maps.argmax(1)

    def offset(stride: int) -> Array:
        before, at, after = (maps[items, (best + k * stride) % (rows * cols)] for k in (-1, 0, 1))
        return (before - after) / (2 * (before + after - 2 * at))

    x, y = best % cols + offset(1) - (cols - 1) / 2, best // cols + offset(cols) - (rows - 1) / 2
    return xp.stack([x, y], -1).reshape(*batch, 2)


def by_opencv(case: Case, first: Array, second: Array) -> Run | None:
    from bench.peers.with_opencv import match_template

    if case.refine == "deform":
        return None
    match = match_template(case.matching, *_regions_and_templates(case, first, second))
    return match and (lambda: _peaks(np, match()))


def by_torch(case: Case, first: Array, second: Array) -> Run | None:
    import torch

    from bench.peers.with_torch import match_by_fft

    if case.refine == "deform":  # There `track_by_fft` is twice as quick.
        return None
    match = match_by_fft(
        case.matching, *_regions_and_templates(case, first.float(), second.float())
    )
    return match and (lambda: _peaks(torch, match()))


def by_openpiv(case: Case, images: Array, reference: Array) -> Run | None:
    """The same windows, in its fastest form: a circular correlation with no larger region."""
    from openpiv.pyprocess import extended_search_area_piv

    if case.batch or case.refine == "deform":
        return None
    regions, templates = case.matching.operands
    window, (step,), (rows, cols) = templates.shape[-1], templates.arguments, templates.frame
    margin = (regions.shape[-1] - window) // 2
    # Without its mean: the plain correlation would be drawn to no shift.
    pair = [(x - x.mean())[margin:, margin:][:rows, :cols] for x in (reference, images)]
    options = {"window_size": window, "overlap": window - step, "sig2noise_method": None}
    return lambda: np.stack(extended_search_area_piv(*pair, **options)[:2], -1)


def by_dis(case: Case, images: Array, reference: Array) -> Run | None:
    """It takes bytes, and gives a vector for every pixel."""
    import cv2

    if case.batch or case.refine != "deform":
        return None
    regions, _ = case.matching.operands
    (step,), start, (rows, cols) = regions.arguments, regions.shape[-1] // 2, case.result_item[:2]
    pair = [(x / 16).astype(np.uint8) for x in (reference, images)]
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return lambda: flow.calc(*pair, None)[start::step, start::step][:rows, :cols]


def _whole_shifts(images: Array, conjugate: Array) -> Array:
    """The peaks of the circular correlations with the images of these conjugate spectra."""
    import torch

    rows, cols = images.shape[-2:]
    spectra = torch.fft.rfft2(images).mul_(conjugate)
    best = torch.fft.irfft2(spectra, (rows, cols), norm="forward").flatten(-2).argmax(-1)
    x, y = (best + cols // 2) % cols - cols // 2, (best // cols + rows // 2) % rows - rows // 2
    return torch.stack([x, y], -1)


def track_by_fft(case: Case, images: Array, reference: Array) -> Run | None:
    import torch

    if case.refine != "deform":
        return None
    _, templates = _regions_and_templates(case, images, reference)
    _, windows = _regions_and_templates(case, images, images)
    return lambda: _whole_shifts(windows, torch.fft.rfft2(templates).conj())


def align_by_fft(case: Case, images: Array, reference: Array) -> Run:
    import torch

    images, reference = torch.as_tensor(images), torch.as_tensor(reference)
    pieces = [images] if images.is_cuda else images.split(FRAMES_AT_ONCE)

    def run() -> Array:
        conjugate = torch.fft.rfft2(reference - reference.mean()).conj().resolve_conj()
        return -torch.cat([_whole_shifts(piece, conjugate) for piece in pieces])

    return run


def align_by_opencv(case: Case, images: Array, reference: Array) -> Run:
    import cv2

    return lambda: np.array([cv2.phaseCorrelate(image, reference)[0] for image in images])
