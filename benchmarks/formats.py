"""CPU time for each byte of every input format, beside Zeek JSON, and the cost of broken records.

python -m benchmarks.formats DATA [MEGABYTES] [NAME...]

Each input is a real sample repeated to the given size. Times are those of the commands' own functions on one
thread, the best of six, without the interpreter's start and the imports.
"""

import io
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np

from flowweir.cli.convert import convert
from flowweir.cli.scan import scan
from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.source import Read
from flowweir.flows.files import decompressed, read_all
from flowweir.flows.table import json_lines
from flowweir.model.bundle import Bundle
from flowweir.settings import EngineSettings

BASELINE = "zeek json"
SAMPLES = {
    BASELINE: "sensors/zeek/slips_test9_mixed.conn.log",
    "zeek tsv": "sensors/zeek/rita_hourly_rotated.conn.log.gz",
    "zeek-kafka, mixed logs": "sensors/zeek/kafka_tag_json_metron.jsonl",
    "suricata": "sensors/suricata/slips_test6.eve.json.gz",
    "suricata alerts": "sensors/suricata/cptc2017_team4.eve.json.gz",
    "argus": "sensors/argus/slips_test2.binetflow.gz",
    "cicflowmeter": "sensors/cicflowmeter/v3_long_names_2018-01-08.csv.gz",
    "cicflowmeter-python": "sensors/cicflowmeter/python_microseconds_2023.csv",
    "nfstream": "sensors/nfstream/gen_slips_test7.csv",
    "nfdump csv": "sensors/nfdump/slips_test1.nfdump171.csv.gz",
    "nfdump json": "sensors/nfdump/slips_test1.nfdump171.json.gz",
    "goflow2": "sensors/goflow2/home_router_ipfix.jsonl.gz",
    "unsw-nb15": "datasets/unsw_nb15_raw/UNSW-NB15_1_first20000.csv.zst",
    "nsl-kdd": "datasets/nsl_kdd/KDDTest+.txt.zst",
    "ton-iot": "datasets/ton_iot/train_test_network.csv.zst",
    "nf": "datasets/netflow/NF-BoT-IoT-v2_sample.csv.zst",
    "dohlyzer": "datasets/dohbrw2020/l2_balanced_2k.csv.zst",
    "pcap": "sensors/pcap/slips_test7.pcap",
}
_PCAP_HEADER = 24
_STEP_MESSAGES = 10_000


def inputs(data: Path) -> dict[str, bytes]:
    found = {}
    for name, path in SAMPLES.items():
        with (data / path).open("rb") as file:
            found[name] = decompressed(file).read()
    event = {"@timestamp": "2024-01-01T00:00:00.000Z", "log": {"file": {"path": "conn.log"}}}
    lines = found[BASELINE].decode().splitlines()
    found["filebeat"] = "".join(json.dumps(event | {"message": line}) + "\n" for line in lines).encode()
    mixed = found["zeek-kafka, mixed logs"].splitlines()
    found["zeek-notice"] = b"\n".join(line for line in mixed if line.startswith(b'{"notice"'))
    found["native"] = json_lines(read_all([data / SAMPLES[BASELINE]])).encode()
    return found


def repeated(name: str, content: bytes, size: int) -> bytes:
    if name == "pcap":
        return content + content[_PCAP_HEADER:] * (size // len(content))
    if len(content) > size:
        return content[: content.rindex(b"\n", 0, size)]
    return (content.rstrip(b"\n") + b"\n") * (size // len(content) + 1)


def cpu_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        before = time.process_time() + sum(os.times()[2:4])
        with (
            io.TextIOWrapper(Path(os.devnull).open("wb")) as sink,
            redirect_stdout(sink),
            redirect_stderr(sink),
        ):
            work()
        return time.process_time() + sum(os.times()[2:4]) - before

    return min(once() for _ in range(3))


def stream_seconds(lines: list[bytes]) -> float:
    """The daemon's work between its consumer and its outputs."""

    def work() -> None:
        pipeline = Pipeline(bundle, EngineSettings(), "flows", None)
        for first in range(0, len(lines), _STEP_MESSAGES):
            values: list[bytes | None] = list(lines[first : first + _STEP_MESSAGES])
            offsets = np.arange(first, first + len(values))
            list(pipeline.step(Read(values, np.zeros_like(offsets), offsets), (), False))

    bundle = Bundle.load(None)
    return cpu_seconds(work)


def broken_streams(content: bytes) -> None:
    lines = content.splitlines()
    clean = stream_seconds(lines)
    faults = {
        "cut short": lambda line: line[: len(line) // 2],
        "bad syntax inside": lambda line: line.replace(b",", b",,", 1),
        "a word for a number": lambda line: line.replace(b'"orig_pkts":', b'"orig_pkts":"x","n":'),
    }
    for name, spoil in faults.items():
        seconds = stream_seconds([spoil(line) if at % 100 == 0 else line for at, line in enumerate(lines)])
        print(f"1% {name}: {clean / seconds:.2f} of the clean stream's speed", flush=True)


def costs(name: str, content: bytes, size: int) -> list[float]:
    """Nanoseconds a byte for `convert` and for `scan`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"
        written = path.write_bytes(repeated(name, content, size))
        return [cpu_seconds(partial(command, [path])) / written * 1e9 for command in (convert, scan)]


def main(data: str, megabytes: str = "12", *names: str) -> None:
    size, contents = int(megabytes) * 10**6, inputs(Path(data))
    # Two passes, since a busy machine is slow for seconds at a time.
    passes = [
        {
            name: costs(name, contents[name], size)
            for name in contents
            if not names or name in (BASELINE, *names)
        }
        for _ in range(2)
    ]
    best = {name: np.min([measured[name] for measured in passes], axis=0) for name in passes[0]}
    print("| Input | `convert`, ns a byte | Against Zeek JSON | `scan`, ns a byte | Against Zeek JSON |")
    print("|---|--:|--:|--:|--:|")
    for name, row in best.items():
        cells = (f"{cost:.1f} | {cost / base:.1f}" for cost, base in zip(row, best[BASELINE], strict=True))
        print(f"| {name} | {' | '.join(cells)} |")
    if not names or "broken" in names:
        broken_streams(repeated(BASELINE, contents[BASELINE], size))


if __name__ == "__main__":
    main(*sys.argv[1:])
