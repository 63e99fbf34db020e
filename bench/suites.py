"""The sets of cases that the benchmark can run, and how each is measured."""

from dataclasses import dataclass
from typing import Self

from bench import ladders, photos, pictures, sweep, wide
from bench.case import Case
from bench.peers import Peer, peers_of
from bench.workloads import WORKLOADS, Bar

# The suites of a whole run, in their order, with their shares of its time.
SHARES = {"workloads": 10, "pictures": 2, "cliffs": 2.5, "sweep": 6, "wide": 6, "photos": 3}


@dataclass(frozen=True)
class Suite:
    kind: str  # One of SHARES, or "cases".
    device: str
    cases: dict[str, Case]
    seed: int | None = None
    with_peers: bool = True

    @classmethod
    def named(cls, kind: str, device: str, seed: int) -> Self:
        match kind:
            case "pictures":
                return cls(kind, device, pictures.cases(pictures.SIDES[device]), with_peers=False)
            case "photos":  # Its peers are libraries for the CPU.
                return cls(kind, device, photos.cases(photos.SIZES) if device == "cpu" else {})
            case "cliffs":
                return cls(kind, device, ladders.cases(ladders.SIDES[device]), with_peers=False)
            case "sweep":  # On a GPU it is judged against the floor alone.
                cases = sweep.draw_cases(seed, sweep.LEAST_BYTES[device])
                return cls(kind, device, cases, seed, with_peers=device == "cpu")
            case "wide":
                cases = wide.draw_cases(seed, wide.LEAST_BYTES[device], wide.LARGEST_IMAGE[device])
                return cls(kind, device, cases, seed)
        return cls(kind, device, {name: each.case(device) for name, each in WORKLOADS.items()})

    @property
    def is_quick(self) -> bool:
        """Whether its many rows get shorter timings and checks, and no torch.compile."""
        return self.kind not in ("workloads", "cases")

    def peers(self, name: str) -> list[Peer]:
        peers = peers_of(self.cases[name], self.device) if self.with_peers else []
        return [peer for peer in peers if not (self.is_quick and peer.is_compiled)]

    def bar(self, name: str) -> Bar | None:
        if self.kind == "workloads":
            return WORKLOADS[name].bars.get(self.device)
        if self.kind in ("wide", "photos"):
            return wide.SHAPE_BAR
        return sweep.shape_bar(self.device) if self.kind == "sweep" else None
