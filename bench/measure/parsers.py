"""Turns each tool's output into figures in seconds and bytes.

Latency is always a mean over the whole run, the one statistic that all the tools share.
Bandwidth is always worked out from messages per second, since "MB" means 2^20 bytes in perftest
and UCX and 10^6 in qperf.
"""

import csv
import json
import re

Sample = dict[str, float]

MICROSECOND = 1e-6


class MeasureError(Exception):
    """A run failed, or printed no figures."""


class Disturbed(Exception):
    """The tool could not measure this time, through no fault of what it measures."""


def _perftest_row(output: str, heading: str, columns: int) -> list[float]:
    """The first line of numbers below the heading; warnings may come between."""
    if "Correlation coefficient" in output:
        raise Disturbed("perftest could not calibrate its clock")
    for line in output.partition(heading)[2].splitlines():
        if re.fullmatch(r"(\s+\d+(\.\d+)?)+\s*", line) and len(line.split()) >= columns:
            return [float(word) for word in line.split()]
    raise MeasureError(f"perftest printed no figures under {heading}")


def _stream(rate: float, size: int, messages: int) -> Sample:
    if rate <= 0:
        raise MeasureError("the message rate is zero")
    return {
        "rate": rate,
        "bandwidth": rate * size,
        "bytes": messages * size,
        "seconds": messages / rate,
    }


def perftest_latency(output: str, *, halved: bool) -> Sample:
    """halved: whether the test prints half a round trip, as all but reads and atomics do."""
    row = _perftest_row(output, "t_avg[usec]", 9)
    mean = row[5] * MICROSECOND
    return {
        "latency": mean,
        "p99": row[7] * MICROSECOND,
        "seconds": row[1] * mean * (2 if halved else 1),
    }


def perftest_bandwidth(output: str, messages: int) -> Sample:
    """messages counts all QPs; the column for it does in only some versions."""
    row = _perftest_row(output, "MsgRate[Mpps]", 5)
    return _stream(row[4] * 1e6, int(row[0]), messages)


def _ucx_columns(output: str, *names: str) -> list[float]:
    lines = [line for line in output.splitlines() if re.match(r"(iterations| *\d+),", line)]
    try:
        final = list(csv.DictReader(lines))[-1]
        return [float(final[name]) for name in names]
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise MeasureError(f"ucx_perftest printed no {', '.join(names)}") from error


def ucx_latency(output: str) -> Sample:
    """For -f -v -R 99. "overall" is the whole run; "avg" is only the last second."""
    trips, mean, p99 = _ucx_columns(output, "iterations", "overall_lat", "99.0_percentile_lat")
    return {
        "latency": mean * MICROSECOND,
        "p99": p99 * MICROSECOND,
        "seconds": trips * mean * MICROSECOND * 2,
    }


def ucx_bandwidth(output: str, size: int) -> Sample:
    messages, rate = _ucx_columns(output, "iterations", "overall_mr")
    return _stream(rate, size, int(messages))


def iperf3_bandwidth(output: str) -> Sample:
    """For -J. Counts what arrived, not what the sender's socket took."""
    try:
        received = json.loads(output)["end"]["sum_received"]
        moved, seconds = float(received["bytes"]), float(received["seconds"])
        return {"bandwidth": moved / seconds, "bytes": moved, "seconds": seconds}
    except (KeyError, ValueError, ZeroDivisionError) as error:
        raise MeasureError("iperf3 printed no total") from error


def qperf_latency(output: str) -> Sample:
    """For -uu, which prints half a round trip in nanoseconds."""
    found = re.search(r"^\s*latency\s*=\s*([\d.]+) ns$", output, re.MULTILINE)
    if not found:
        raise MeasureError("qperf printed no latency")
    return {"latency": float(found[1]) * 1e-9}


def own_figures(output: str) -> Sample:
    """The "name = value" lines of the programs in bench/programs."""
    found = re.findall(r"^(\w+) = (-?[\d.]+(?:e[-+]\d+)?)$", output, re.MULTILINE)
    if not found:
        raise MeasureError("the program printed no figures")
    return {name: float(value) for name, value in found}
