"""The real program, as a user starts it."""

import json
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

COMMAND = [sys.executable, "-m", "flowweir"]
_LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def flowweir(*arguments, succeeds=True, **options):
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode == 0) == succeeds, result.stderr
    return result


def json_lines(source):
    text = source.read_text() if isinstance(source, Path) else source
    return [json.loads(line) for line in text.split("\n") if line]


def eventually(look, seconds=60, pause=0.05):
    """The first true thing that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"nothing after {seconds} s; last saw {seen!r}"
        time.sleep(pause)
    return seen


def http_get(url, **headers):
    try:
        with _LOOPBACK.open(urllib.request.Request(url, headers=headers), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


class Daemon:
    """`flowweir run` in a process of its own."""

    def __init__(self, state, *arguments):
        self.state = Path(state)
        self._log = self.state.with_suffix(".log")
        command = [*COMMAND, "run", "--listen", "127.0.0.1:0", "--state", *map(str, (state, *arguments))]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log)

    def started(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"(http://\S+)/metrics", self.log)

        self.url = eventually(address, 120)[1]
        return self

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, **headers):
        return http_get(self.url + path, **headers)

    def metrics(self):
        """Samples by their name as Prometheus prints it, less the `flowweir_` prefix."""
        assert self.process.poll() is None, self.log
        samples = {}
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                labels = ",".join(f'{name}="{value}"' for name, value in sorted(sample.labels.items()))
                samples[sample.name.removeprefix("flowweir_") + (f"{{{labels}}}" if labels else "")] = (
                    sample.value
                )
        return samples

    def wait_for_flows(self, count, seconds=60, pause=0.1):
        return eventually(lambda: (m := self.metrics())["flows_total"] >= count and m, seconds, pause)

    def wait_for_partitions(self):
        """A scorer's."""
        return eventually(lambda: self.metrics()["scorer_partitions"])

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log
        assert "Traceback" not in self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def output(self, stream):
        return json_lines(self.state / f"{stream}.jsonl")

    def incidents(self):
        return json_lines(flowweir("incidents", "--state", self.state, "--json").stdout)

    def settled_incidents(self):
        """Without what depends on when the daemon was idle."""
        return [
            {name: value for name, value in incident.items() if name not in ("revision", "quiet")}
            for incident in self.incidents()
        ]
