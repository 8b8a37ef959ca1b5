"""What a row of the report is, and the arithmetic that fills it in."""

import operator
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from .parsers import Sample
from .probes import Probe

# A probe that failed in any round has no entry.
Samples = Mapping[Probe, Sequence[Sample]]

RELATIONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}


@dataclass(frozen=True)
class Target:
    """A bound on the ratio or, in a row with no baseline, on the figure itself."""

    relation: Literal["≤", "<", "≥"]
    bound: float

    def met_by(self, value: float) -> bool:
        return bool(RELATIONS[self.relation](value, self.bound))


@dataclass(frozen=True)
class Baseline:
    title: str
    probe: Probe


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    probe: Probe
    metric: str
    baseline: Baseline | None = None
    target: Target | None = None

    def probes(self) -> list[Probe]:
        return [self.probe, self.baseline.probe] if self.baseline else [self.probe]


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    rounds: int
    rows: Sequence[Row]


@dataclass(frozen=True)
class Summary:
    median: float
    spread: float  # half the range, as a share of the median


def summarise(samples: Samples, probe: Probe, metric: str) -> Summary | None:
    values = [sample[metric] for sample in samples.get(probe, []) if metric in sample]
    if not values:
        return None
    median = statistics.median(values)
    return Summary(median, (max(values) - min(values)) / 2 / abs(median) if median else 0)


@dataclass(frozen=True)
class Outcome:
    ours: Summary | None
    theirs: Summary | None
    ratio: float | None
    verdict: Literal["met", "missed", "failed", ""]


def judge(row: Row, samples: Samples) -> Outcome:
    ours = summarise(samples, row.probe, row.metric)
    theirs = summarise(samples, row.baseline.probe, row.metric) if row.baseline else None
    ratio = ours.median / theirs.median if ours and theirs and theirs.median > 0 else None
    if not ours or (row.baseline and ratio is None):
        return Outcome(ours, theirs, None, "failed")
    if not row.target:
        return Outcome(ours, theirs, ratio, "")
    met = row.target.met_by(ours.median if ratio is None else ratio)
    return Outcome(ours, theirs, ratio, "met" if met else "missed")
