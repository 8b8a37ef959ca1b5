"""Draws latency and bandwidth by size, with gnuplot."""

import subprocess
from collections.abc import Iterator, Sequence

from .probes import Counted
from .results import Row, Samples, summarise
from .rows import PLOTTED_SIZES, size_text

# For each metric: the title, the unit in seconds or bytes per second, and where the key goes.
PANELS = {
    "latency": ("ib_send_lat and tag_lat: half a round trip, µs", 1e-6, "top left"),
    "bandwidth": ("ib_write_bw and tag_bw: GB/s", 1e9, "bottom right"),
}
STYLES = {
    "Proverb local": "lc '#0072b2' pt 7",
    "UCX shared memory": "lc '#0072b2' pt 6 dt 2",
    "Proverb direct": "lc '#d55e00' pt 5",
    "UCX TCP": "lc '#d55e00' pt 4 dt 2",
    "Proverb proxy": "lc '#009e73' pt 9",
}


def curves(rows: Sequence[Row], samples: Samples, metric: str) -> dict[str, dict[int, float]]:
    """For each curve's title, the median at each size."""
    found: dict[str, dict[int, float]] = {}
    for row in rows:
        titles = [f"Proverb {row.probe.path}", row.baseline.title if row.baseline else ""]
        for title, probe in zip(titles, row.probes()):
            summary = summarise(samples, probe, metric)
            if row.metric == metric and summary and isinstance(probe, Counted):
                found.setdefault(title, {})[probe.size] = summary.median
    return found


def script(rows: Sequence[Row], samples: Samples) -> Iterator[str]:
    ticks = ", ".join(f"'{size_text(size)}' {size}" for size in PLOTTED_SIZES)
    yield "set terminal svg size 1000,420 font 'sans-serif,13' background 'white' noenhanced"
    yield "set encoding utf8; set multiplot layout 1,2; set logscale xy; set grid"
    yield f"set xrange [{PLOTTED_SIZES[0] / 2}:{PLOTTED_SIZES[-1] * 2}]; set xtics ({ticks})"
    for metric, (heading, unit, key) in PANELS.items():
        drawn = curves(rows, samples, metric)
        if not drawn:
            continue
        yield f"set title '{heading}'; set key {key}"
        yield "plot " + ", ".join(
            f"'-' with linespoints lw 2 ps 0.7 {STYLES[title]} title '{title}'" for title in drawn
        )
        for points in drawn.values():
            yield from (f"{size} {value / unit}" for size, value in sorted(points.items()))
            yield "e"
    yield "unset multiplot"


def draw(rows: Sequence[Row], samples: Samples) -> bytes:
    """Returns the SVG."""
    commands = "\n".join(script(rows, samples)).encode()
    return subprocess.run(["gnuplot"], input=commands, stdout=subprocess.PIPE, check=True).stdout
