"""The command line of bench/run."""

import argparse
import re
from pathlib import Path

from . import machine
from .collect import BENCH


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures Proverb beside UCX, iperf3 and qperf; see docs/performance.md.",
        epilog="The status is 1 if a run failed, and 0 otherwise, even with targets missed.",
    )
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="only rows whose name has this regular expression")
    add("-l", "--list", action="store_true", help="print the rows' names and run nothing")
    add("-r", "--rounds", type=int, help="rounds of every row (default: 3; 1 for idle and sizes)")
    add("-s", "--seconds", type=float, default=0.5, help="least time of a run (default: 0.5)")
    add("--cores", type=int, nargs=2, metavar=("SERVER", "CLIENT"), help="the two CPUs to use")
    add("--build", type=Path, default=BENCH.parent / "build", help="the build folder")
    add("--emulated", action="store_true", help="add Soft-RoCE and SoftiWARP, in QEMU")
    add("--update-docs", action="store_true", help="put each whole table in docs/performance.md")
    options = parser.parse_args()

    try:
        re.compile(options.pattern)
    except re.error as error:
        parser.error(f"the pattern is not a regular expression: {error}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0 < options.seconds <= 10:
        parser.error("--seconds must be more than 0 and at most 10")
    options.cores = options.cores or machine.separate_cores()
    if len(options.cores) < 2:
        parser.error("each side needs a core of its own; name two CPUs with --cores")
    options.build = options.build.resolve()
    return options
