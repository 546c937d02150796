"""One run, as the first process of new namespaces. When it ends, the kernel ends all that it started.

Usage: FOLDER SEED SECONDS [OPTION OF `run`...]. It ends at once if its standard input closes.
"""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import orjson

from flowweir.config import Config
from flowweir.demo.broker import EmbeddedBroker
from flowweir.errors import FlowweirError
from flowweir.flows.table import SECOND, rfc3339
from flowweir.logs import log, start_logging
from flowweir.testbed import plan
from flowweir.testbed.network import BRIDGE, Network
from flowweir.testbed.observer import Observer
from flowweir.testbed.report import Launched, labelled, report
from flowweir.testbed.schedule import Attack, attacks

_PATIENCE_SECONDS = 180  # A first start compiles kernels.
_LISTEN = "127.0.0.1:9471"
_PYTHON = (sys.executable, "-m")


class Director:
    def __init__(self, folder: Path, seed: int, seconds: float) -> None:
        self._folder, self._seed, self._seconds = folder, seed, seconds
        self._network = Network()
        self._vital: dict[str, subprocess.Popen[bytes]] = {}

    def run(self, daemon_options: Sequence[str]) -> None:
        self._network.build()
        log.info("built %d isolated hosts; starting Kafka, the daemon and capture", len(plan.HOSTS))
        broker = EmbeddedBroker()
        self._observer = Observer(Config(kafka=broker.address, topic="flows"))
        self._start_services(["--kafka", broker.address, "--topic", "flows"], daemon_options)
        schedule = attacks(self._seed, self._seconds, self._folder)
        launched = self._play(schedule)
        self._stop("capture")
        self._wait("Kafka", self._observer.is_at_end)
        seen = self._observer.seen
        self._wait("the daemon to read every flow", lambda: _flows_read() >= len(seen.flows))
        self._stop("daemon")
        self._wait("Kafka", self._observer.is_at_end)
        self._write(schedule, launched)

    def _start_services(self, kafka: list[str], daemon_options: Sequence[str]) -> None:
        own = "--state", str(self._folder / "state"), "--listen", _LISTEN
        self._vital = {
            "daemon": self._spawn(
                "daemon", None, [*_PYTHON, "flowweir", "run", *kafka, *own, *daemon_options]
            ),
            "capture": self._spawn("capture", None, [*_PYTHON, "flowweir", "capture", BRIDGE, *kafka]),
        }
        for name, addresses in (("server", plan.SERVER), ("internet", plan.INTERNET)):
            command = [*_PYTHON, "flowweir.testbed.servers", str(self._seed), *addresses]
            self._vital[name] = self._spawn(name, addresses[0], command)
        self._wait("the servers", lambda: "ready" in self._log("server") and "ready" in self._log("internet"))
        self._wait("capture", lambda: "capturing on" in self._log("capture"))
        self._wait("the daemon", lambda: _get("/readyz") is not None)

    def _play(self, schedule: list[Attack]) -> list[Launched]:
        log.info("benign traffic begins; the run takes %g s", self._seconds)
        began = time.monotonic()
        habits = *_PYTHON, "flowweir.testbed.users", str(self._seed), str(self._seconds)
        processes = [self._spawn("users", host, [*habits, host]) for host, *_ in plan.USERS]
        launched: dict[str, Launched] = {}
        steps = [(due, command, attack) for attack in schedule for due, command in attack.steps]
        for due, command, attack in sorted(steps, key=lambda step: step[0]):
            self._watch_until(began + due)
            if attack.name not in launched:
                launched[attack.name] = Launched(attack.name, attack.source, attack.target, time.time())
                log.info("%s begins: %s to %s", attack.name, attack.source, attack.target)
            processes.append(self._spawn(attack.name, attack.sender or attack.source, command))
        self._watch_until(began + self._seconds)
        for process in processes:
            process.kill()
            process.wait()
        return list(launched.values())

    def _write(self, schedule: list[Attack], launched: list[Launched]) -> None:
        seen = self._observer.seen
        result = {"seed": self._seed, "seconds": self._seconds, **report(seen, launched)}
        for attack in result["attacks"]:
            if not attack["flows"]:
                raise FlowweirError(f"{attack['attack']} sent nothing: {self._log(attack['attack'])[-500:]}")
        losses = re.search(r"(\d+) packets dropped", self._log("capture"))
        result["dropped_packets"] = int(losses[1]) if losses else None
        steps = {attack.name: attack.steps for attack in schedule}
        entries = [
            vars(attack) | {"began": rfc3339(round(attack.began * SECOND)), "steps": steps[attack.name]}
            for attack in launched
        ]
        for name, content in (("report.json", result), ("schedule.json", entries)):
            (self._folder / name).write_bytes(orjson.dumps(content, option=orjson.OPT_INDENT_2) + b"\n")
        for name, records in (("flows", labelled(seen.flows, launched)), ("incidents", seen.incidents)):
            lines = (orjson.dumps({k: v for k, v in record.items() if k != "at"}) for record in records)
            (self._folder / f"{name}.jsonl").write_bytes(b"".join(line + b"\n" for line in lines))

    def _spawn(self, name: str, host: str | None, command: Sequence[str]) -> subprocess.Popen[bytes]:
        with (self._folder / f"{name}.log").open("ab") as output:
            return subprocess.Popen(
                self._network.inside(host, command), stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def _log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text(errors="replace").strip()

    def _stop(self, name: str) -> None:
        process = self._vital.pop(name)
        process.terminate()
        self._wait(f"{name} to stop", lambda: process.poll() is not None)
        if process.returncode:
            raise self._failure(name)

    def _failure(self, name: str) -> FlowweirError:
        last_words = self._log(name).rpartition("\n")[2].removeprefix("flowweir: ")
        return FlowweirError(f"the testbed's {name} failed: {last_words}")

    def _watch_until(self, moment: float) -> None:
        while (left := moment - time.monotonic()) > 0:
            self._observer.poll(min(left, 0.05))
            for name, process in self._vital.items():
                if process.poll() is not None:
                    raise self._failure(name)

    def _wait(self, what: str, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise FlowweirError(f"the testbed waited {_PATIENCE_SECONDS} s for {what}")
            self._watch_until(time.monotonic() + 0.2)


def _get(path: str) -> str | None:
    try:
        with closing(HTTPConnection(_LISTEN, timeout=10)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
    except OSError:
        return None


def _flows_read() -> float:
    sample = re.search(r"^flowweir_flows_total (\S+)", _get("/metrics") or "", re.MULTILINE)
    return float(sample[1]) if sample else 0


def _end_with_the_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(folder: str, seed: str, seconds: str, *daemon_options: str) -> None:
    threading.Thread(target=_end_with_the_launcher, daemon=True).start()
    start_logging()
    try:
        Director(Path(folder), int(seed), float(seconds)).run(daemon_options)
    except FlowweirError as error:
        (Path(folder) / "error.txt").write_text(str(error))
    os._exit(0)  # Kafka clients would linger over a broker that went first.


if __name__ == "__main__":
    main(*sys.argv[1:])
