"""Peers of `locate` and `track`. They refine by three points an axis, whatever the case asks."""

from types import ModuleType

import numpy as np

import tilewise
from bench.case import Case
from bench.machine import Array, Run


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

    match = match_template(case.matching, *_regions_and_templates(case, first, second))
    return match and (lambda: _peaks(np, match()))


def by_torch(case: Case, first: Array, second: Array) -> Run | None:
    import torch

    from bench.peers.with_torch import match_by_fft

    match = match_by_fft(
        case.matching, *_regions_and_templates(case, first.float(), second.float())
    )
    return match and (lambda: _peaks(torch, match()))


def by_openpiv(case: Case, images: Array, reference: Array) -> Run | None:
    """The same windows, in its fastest form: a circular correlation with no larger region."""
    from openpiv.pyprocess import extended_search_area_piv

    if case.batch:
        return None
    regions, templates = case.matching.operands
    window, (step,), (rows, cols) = templates.shape[-1], templates.arguments, templates.frame
    margin = (regions.shape[-1] - window) // 2
    # Without its mean: the plain correlation would be drawn to no shift.
    pair = [(x - x.mean())[margin:, margin:][:rows, :cols] for x in (reference, images)]
    options = {"window_size": window, "overlap": window - step, "sig2noise_method": None}
    return lambda: np.stack(extended_search_area_piv(*pair, **options)[:2], -1)
