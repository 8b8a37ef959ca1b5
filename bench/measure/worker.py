"""The half of the benchmark that runs among the test hosts or in a guest.

Usage: python3 -m measure.worker ORDER ADDRESS[,NAMESPACE_PID,DAEMON_PID]...
ORDER is a JSON object. Each sample goes out as a line of JSON, since a pipe is the one channel
that passes through namespaces, sudo and an emulator alike.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from . import rows
from .probes import Place, Probe
from .sampler import schedule, take_samples
from .testbed import Host, Testbed


@dataclass(frozen=True)
class Order:
    place: Place
    pattern: str
    rounds: int | None
    seconds: float
    build: str
    cores: list[int]

    def schedule(self) -> dict[Probe, int]:
        rounds = schedule(rows.choose(self.pattern, self.rounds, with_emulated=True))
        return {probe: count for probe, count in rounds.items() if probe.place == self.place}


def parse_host(text: str) -> Host:
    address, *pids = text.split(",")
    return Host(address, *map(int, pids))


def main() -> None:
    order = Order(**json.loads(sys.argv[1]))
    bed = Testbed(Path(order.build), [parse_host(text) for text in sys.argv[2:]], order.cores)
    bed.pin_daemons()
    for probe, result in take_samples(order.schedule(), bed, order.seconds):
        print(json.dumps({"probe": repr(probe), "result": result}), flush=True)


if __name__ == "__main__":
    main()
