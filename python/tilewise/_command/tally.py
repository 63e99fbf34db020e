"""What the user must hear about measurements that failed."""

import math

import numpy as np

from tilewise import Status
from tilewise._command.job import Job
from tilewise._command.source import Key
from tilewise._types import Array

_MOST_NAMED = 100


class Tally:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.counts = np.zeros(len(Status), int)
        self.unaligned: list[tuple[int, ...]] = []

    def note(self, key: Key, arrays: list[Array]) -> None:
        main = self.job.main
        for part, array in zip(self.job.parts, arrays, strict=True):
            if part.name == "status":
                self.counts += np.bincount(array.ravel(), minlength=len(Status))
            if part is main and (main.role == "matrices" or self.job.parts[-1].name == "aligned"):
                is_lost = np.isnan(array).all(tuple(range(len(main.batch), array.ndim)))
                start = [each.start for each in key] + [0] * (len(main.batch) - len(key))
                self.unaligned += map(tuple, (np.argwhere(is_lost) + start).tolist())

    def message(self) -> str:
        remarks = []
        if self.counts.sum() > self.counts[Status.ok]:
            counts = (f"{self.counts[each]} {each.name}" for each in Status if self.counts[each])
            remarks.append(f"vectors: {', '.join(counts)}")
        if self.unaligned and not self.job.main.batch:
            remarks.append("the image does not agree with the reference, so its result is NaN")
        elif self.unaligned:
            names = [str(i[0] if len(i) == 1 else i) for i in self.unaligned[:_MOST_NAMED]]
            remarks.append(
                f"all results are written, but are NaN for {len(self.unaligned)} of "
                f"{math.prod(self.job.main.batch)} images that do not agree with the reference: "
                + ", ".join(names + ["..."] * (len(self.unaligned) > _MOST_NAMED))
            )
        return "; ".join(remarks)
