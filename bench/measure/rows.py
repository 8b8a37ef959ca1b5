"""Every row of the benchmark, with its baseline and its target."""

import re
from collections.abc import Iterator
from dataclasses import replace

from . import probes
from .probes import MIB, PathName, Perftest, Place
from .results import Baseline, Row, Section, Target

KIB = 1 << 10
GIB = 1 << 30
PATHS: tuple[PathName, ...] = ("local", "direct", "proxy")
BULK_SIZES = (64 * KIB, MIB)
BULK_TESTS = ("write_bw", "read_bw", "send_bw")
PLOTTED_SIZES = (8, 256, 4 * KIB, 64 * KIB, MIB)
# Ten times the work may cost twice as much for each item. Quadratic growth would give 10.
IN_PROPORTION = Target("≤", 2)


def size_text(size: int) -> str:
    unit, name = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"{size // unit} {name}"


def stock(path: PathName, test: str, size: int, target: Target | None = None) -> Row:
    """A perftest program against UCX's tag test at the same size."""
    probe = Perftest(test, size, path=path)
    peer = probes.Ucx("tag_lat" if probe.is_latency else "tag_bw", size)
    baseline = Baseline("UCX shared memory", peer)
    if path != "local":
        baseline = Baseline("UCX TCP", replace(peer, path="direct"))
    metric = "latency" if probe.is_latency else "rate" if size == 8 else "bandwidth"
    name = f"{path}/{test}/{size_text(size).replace(' ', '')}"
    return Row(name, f"`ib_{test}`, {size_text(size)}", probe, metric, baseline, target)


def targets() -> Iterator[Row]:
    yield stock("local", "send_lat", 8, Target("≤", 2))
    for test in ("write_lat", "read_lat"):
        yield stock("local", test, 8, Target("≤", 4))
    for size in BULK_SIZES:
        yield from (stock("local", test, size, Target("≥", 1.5)) for test in BULK_TESTS)
    for test in ("send_bw", "write_bw"):
        yield stock("local", test, 8, Target("≥", 0.6))
    yield Row(
        "local/1000_qps",
        "`ib_write_bw -q 1000`, 64 KiB",
        Perftest("write_bw", 64 * KIB, qps=1000),
        "bandwidth",
        Baseline("one QP", Perftest("write_bw", 64 * KIB)),
        Target("≥", 0.7),
    )
    yield Row(
        "local/one_core",
        "`ib_send_lat`, 8 B, both sides on one core",
        Perftest("send_lat", 8, one_core=True),
        "latency",
        Baseline("qperf `tcp_lat` on that core", probes.Qperf("tcp_lat", one_core=True)),
        Target("≤", 1),
    )
    yield stock("direct", "send_lat", 8, Target("≤", 1.2))
    for size in BULK_SIZES:
        yield from (stock("direct", test, size, Target("≥", 1.3)) for test in BULK_TESTS)
    yield stock("direct", "write_bw", 8, Target("≥", 5))
    yield stock("proxy", "send_lat", 8, Target("≤", 4))
    for size in BULK_SIZES:
        yield stock("proxy", "write_bw", size, Target("≥", 1))


def against_iperf3() -> Iterator[Row]:
    iperf3 = Baseline("iperf3, one stream", probes.Iperf3(path="direct"))
    for size in BULK_SIZES:
        for test in BULK_TESTS:
            row = stock("direct", test, size)
            yield replace(row, name=row.name.replace("/", "/iperf3/", 1), baseline=iperf3)


def more_on(path: PathName) -> Iterator[Row]:
    polling = Baseline("`ib_send_lat`, polling", Perftest("send_lat", 8, path=path))
    if path != "local":
        yield stock(path, "write_lat", 8)
    spinning = probes.Qperf("rc_rdma_write_poll_lat", path=path)
    yield Row(f"{path}/poll_lat", f"qperf `{spinning.test}`, 8 B", spinning, "latency", polling)
    sleeping = Perftest("send_lat", 8, events=True, path=path)
    yield Row(f"{path}/events", "`ib_send_lat -e`, 8 B", sleeping, "latency", polling)
    loaded = probes.BesideBulk(16, path=path)
    alone = Baseline("with no bulk QP", probes.BesideBulk(0, path=path))
    yield Row(f"{path}/beside_bulk", "8 B ping-pong beside a bulk QP", loaded, "latency", alone)
    bulk = stock(path, "write_bw", MIB)
    yield Row(f"{path}/beside_bulk/bulk", "that bulk QP", loaded, "bandwidth")
    yield Row(f"{path}/cpu", f"CPU time of {bulk.title}", bulk.probe, "cpu", bulk.baseline)


def more() -> Iterator[Row]:
    for path in PATHS:
        yield from more_on(path)
    yield from against_iperf3()
    yield Row("local/reg_mr", "`ibv_reg_mr`, 1 GiB", probes.Register(1024), "time")
    yield Row("local/start_up", "added by `proverb run`", probes.StartUp(False), "time")
    yield Row("local/start_up/cold", "that, starting a daemon", probes.StartUp(True), "time")


def growth(name: str, what: str, probe: probes.Probe, tenth: Baseline) -> Iterator[Row]:
    for cost in ("time", "memory"):
        title = what.format(cost)
        yield Row(f"local/{name}/{cost}_growth", title, probe, f"{cost}_each", tenth, IN_PROPORTION)


def scale() -> Iterator[Row]:
    many, title = probes.ManyQps(10000), "10,000 QPs: {} for each"
    limit = Target("<", 16 * KIB)
    yield Row("local/qps/memory", title.format("memory"), many, "memory_each", target=limit)
    yield from growth("qps", title, many, Baseline("1,000 QPs", probes.ManyQps(1000)))

    crowd, title = probes.AllToAll(64), "64 processes all to all: "
    yield Row("local/all_to_all/memory", title + "rings", crowd, "memory", target=Target("<", GIB))
    tenth = Baseline("21 processes", probes.AllToAll(21))  # 420 rings, against 4,032
    yield from growth("all_to_all", title + "{} for each ring", crowd, tenth)


def idle() -> Iterator[Row]:
    for path in PATHS:
        title = "100 QPs at rest: programs and daemons"
        yield Row(path, title, probes.Idle(path=path), "load", target=Target("<", 0.01))


def by_size() -> Iterator[Row]:
    for test, metric in (("send_lat", "latency"), ("write_bw", "bandwidth")):
        for path in PATHS:
            for size in PLOTTED_SIZES:
                row = stock(path, test, size)
                yield replace(row, name=row.name.replace(test, metric), metric=metric)


def emulated() -> Iterator[Row]:
    drivers: dict[Place, str] = {"rxe": "Soft-RoCE", "siw": "SoftiWARP"}
    for place, driver in drivers.items():
        for test, size in (("send_lat", 8), ("write_bw", 64 * KIB)):
            row = stock("local", test, size)
            probe = replace(row.probe, place=place)
            kernel = Baseline(f"{driver}, emulated", replace(probe, path="kernel"))
            yield Row(f"{place}/{test}", f"{row.title}, emulated", probe, row.metric, kernel)


SECTIONS = (
    Section("targets", "Against the targets", 3, list(targets())),
    Section("more", "More figures", 3, list(more())),
    Section("scale", "Scale", 3, list(scale())),
    Section("idle", "At rest", 1, list(idle())),
    Section("sizes", "By size", 1, list(by_size())),
    Section("emulated", "Beside the kernel's software RDMA, emulated", 3, list(emulated())),
)


def choose(pattern: str, rounds: int | None, *, with_emulated: bool) -> list[Section]:
    """The rows whose full name, SECTION/ROW, has a match for the pattern."""
    chosen = []
    for section in SECTIONS:
        rows = [row for row in section.rows if re.search(pattern, f"{section.name}/{row.name}")]
        if rows and (with_emulated or section.name != "emulated"):
            chosen.append(replace(section, rows=rows, rounds=rounds or section.rounds))
    return chosen
