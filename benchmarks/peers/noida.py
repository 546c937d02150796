"""noida-db as a broker, with the interface of the mock. Quix Streams cannot use the mock."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic

from tests.program import eventually

_HOST = "127.0.0.1"


class Noida:
    def __init__(self) -> None:
        with socket.create_server((_HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        self.address = f"{_HOST}:{self._port}"
        self._data = tempfile.TemporaryDirectory()
        options = "--only", "kafka", "--host", _HOST, "--kafka-port", str(self._port)
        self._process = subprocess.Popen(
            [Path(sys.executable).with_name("noida-db"), "start", *options, "--data-dir", self._data.name],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        eventually(self._is_listening)

    def _is_listening(self) -> bool:
        if self._process.poll() is not None:
            raise SystemExit(f"noida-db did not start: exit status {self._process.returncode}")
        with suppress(OSError), socket.create_connection((_HOST, self._port)):
            return True
        return False

    def create_topic(self, name: str, partitions: int) -> None:
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 4})
        admin.create_topics([NewTopic(name, partitions)])[name].result()

    def close(self) -> None:
        os.killpg(self._process.pid, signal.SIGKILL)  # Its launcher starts the broker as a child.
        self._process.wait()
        self._data.cleanup()
