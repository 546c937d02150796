"""Every command from the shell, on a small, a usual and a ten-times synthetic input of several shapes.

python -m benchmarks.interfaces [--only CASE]... [--shape SHAPE]... [--flows N]...

Times include start-up, except for the console's pages and the live cases. Each case first runs once untimed,
so that its kernels and modules are compiled. `scan-20m` runs only when it is named, and writes 7 GB to the
temporary folder.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.interfaces import commands, running
from benchmarks.interfaces.bench import Bench, Cost, Failed
from benchmarks.interfaces.inputs import (
    ALL_ALERTING,
    HUGE_INCIDENT,
    IPV6,
    MANY_HOSTS,
    OFFICE,
    SHAPES,
    TRICKLE,
    Log,
)
from tests.mock_kafka import MockKafka

_SIZES, _STUDY_SIZES = (1000, 50_000, 500_000), (1000, 5000, 50_000)
_FOR_THE_ENGINE = (IPV6, MANY_HOSTS, ALL_ALERTING, HUGE_INCIDENT, TRICKLE)
_FOR_THE_READERS = (IPV6, MANY_HOSTS)


@dataclass(frozen=True)
class Case:
    measure: Callable[[Bench, Log], Cost]
    shapes: Sequence[str]  # Those that can make a difference to it.
    sizes: Sequence[int] = _SIZES
    needs_labels: bool = False
    is_default: bool = True
    note: Callable[[Cost], str] = lambda cost: ""
    warm_up_flows: int = 1000


def _under(limit: float, measure: str) -> Callable[[Cost], str]:
    goal = f"the target of {limit:,g} {measure.replace('_', ' ')}"
    return lambda cost: f"{'meets' if getattr(cost, measure) < limit else 'misses'} {goal}"


def _share_of_a_core(cost: Cost) -> str:
    return f"{cost.cpu_seconds / cost.wall_seconds:.1%} of a core"


def _live(source: str, is_idle: bool) -> Case:
    return Case(
        partial(running.live, source, is_idle), [TRICKLE], [80], note=_share_of_a_core, warm_up_flows=1
    )


def _study(name: str, *shapes: str) -> Case:
    return Case(partial(commands.study, name), shapes, _STUDY_SIZES, needs_labels=True)


CASES = {
    "scan-1k": Case(commands.scan, [OFFICE], [1000], note=_under(1.5, "wall_seconds")),
    "scan-20m": Case(
        commands.scan, [OFFICE], [20_000_000], is_default=False, note=_under(1500, "peak_megabytes")
    ),
    "scan": Case(commands.scan, _FOR_THE_ENGINE),
    "convert": Case(commands.convert, _FOR_THE_READERS),
    "replay": Case(commands.replay, _FOR_THE_READERS),
    "replay-arrow": Case(commands.replay_arrow, _FOR_THE_READERS),
    "follow": Case(running.follow, _FOR_THE_ENGINE),
    "follow-live": _live("follow", is_idle=False),
    "follow-idle": _live("follow", is_idle=True),
    "kafka-live": _live("kafka", is_idle=False),
    "kafka-idle": _live("kafka", is_idle=True),
    "console": Case(running.console, (IPV6, ALL_ALERTING, HUGE_INCIDENT)),
    "train": Case(commands.train, (IPV6, HUGE_INCIDENT), needs_labels=True),
    "calibrate": Case(commands.calibrate, _FOR_THE_READERS),
    "transfer": _study("transfer", IPV6),
    "stacking": _study("stacking", MANY_HOSTS),
    "correlation": _study("correlation", MANY_HOSTS, HUGE_INCIDENT),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", action="append", choices=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--shape", action="append", choices=SHAPES, help="in place of each case's own")
    parser.add_argument("--flows", action="append", type=int, metavar="N", help="in place of each case's own")
    options = parser.parse_args()
    if min(options.flows or [1]) < 1:
        parser.error("--flows must be at least 1")
    has_failed = False
    with tempfile.TemporaryDirectory() as scratch, closing(MockKafka()) as broker:
        if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):  # An installed program has its bytecode.
            os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        bench = Bench(Path(scratch), broker)
        print("| Case | Synthetic input | Flows | CPU s | Wall s | Peak MB | Note |")
        print("|---|---|--:|--:|--:|--:|---|")
        for name in options.only or [name for name, case in CASES.items() if case.is_default]:
            case = CASES[name]
            shapes = options.shape or case.shapes
            with suppress(Failed):
                case.measure(bench, Log(shapes[0], case.warm_up_flows, case.needs_labels))
            for shape, flows in product(shapes, options.flows or case.sizes):
                try:
                    cost = case.measure(bench, Log(shape, flows, case.needs_labels))
                    cells = "{:.2f} | {:.2f} | {:,.0f} | {}".format(*cost, case.note(cost))
                except Failed as error:
                    cells, has_failed = f"| | | failed: {error}", True
                print(f"| `{name}` | {shape} | {flows:,} | {cells} |", flush=True)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
