"""Facts about the machine that the benchmark runs on."""

import os
import platform
import re
import subprocess
from pathlib import Path

# Each program that the benchmark needs, and its Debian package.
TOOLS = {
    "ib_write_bw": "perftest",
    "ucx_perftest": "ucx-utils",
    "iperf3": "iperf3",
    "qperf": "qperf",
    "gnuplot": "gnuplot-nox",
}


def separate_cores() -> list[int]:
    """One usable CPU from each of two physical cores, or fewer if there are not two."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(cores.values())[:2]


def _version(*command: str) -> str:
    # perftest gives status 1 after printing its version.
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.search(r"\d+(\.\d+)+", output)
    return found[0] if found else "of unknown version"


def describe(proverb: Path) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)$", cpuinfo, re.MULTILINE)
    kind = "virtual machine" if " hypervisor" in cpuinfo else "machine"
    linux = ".".join(platform.release().split(".")[:2])
    return (
        f"Proverb {_version(str(proverb), '--version')} on a {kind} with {os.cpu_count()} CPUs "
        f"({model[1] if model else platform.machine()}) and Linux {linux}, with perftest "
        f"{_version('ib_write_bw', '--version')} and UCX {_version('ucx_info', '-v')}."
    )
