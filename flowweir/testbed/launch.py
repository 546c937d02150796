"""Starts a run in new network and process namespaces, and collects what it leaves."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flowweir.errors import FlowweirError
from flowweir.flows.packets import PACKAGE_PARENT, require_nfstream
from flowweir.testbed import network, schedule

PROGRAMS = (*network.PROGRAMS, *schedule.PROGRAMS)
_UNSHARE = ("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")
_PACKAGES = {"ip": "iproute2", "unshare": "util-linux", "nsenter": "util-linux"}
_KEPT = ("flows.jsonl", "incidents.jsonl", "schedule.json", "report.json", "daemon.log", "capture.log")
_SPARE_SECONDS = 600


def run_testbed(seed: int, seconds: float, out: Path | None, daemon_options: Sequence[str]) -> dict[str, Any]:
    _check_machine()
    if out:
        out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="flowweir-testbed-") as name:
        folder = Path(name).resolve()
        _direct([str(folder), str(seed), str(seconds), *daemon_options], seconds + _SPARE_SECONDS)
        for kept in _KEPT:
            if out and (folder / kept).exists():
                shutil.copyfile(folder / kept, out / kept)
        if (folder / "error.txt").exists():
            raise FlowweirError((folder / "error.txt").read_text())
        result: dict[str, Any] = json.loads((folder / "report.json").read_text())
        return result


def _direct(arguments: list[str], limit: float) -> None:
    command = [*_UNSHARE, sys.executable, "-m", "flowweir.testbed.director", *arguments]
    director = subprocess.Popen(command, stdin=subprocess.PIPE, cwd=PACKAGE_PARENT, start_new_session=True)
    try:
        if status := director.wait(limit):
            raise FlowweirError(f"the testbed stopped with status {status}")
    except subprocess.TimeoutExpired:
        director.kill()
        raise FlowweirError(f"the testbed was stopped after {limit:g} s") from None
    finally:
        director.communicate()  # Closes its input, which ends it, and waits until every process is gone.


def _check_machine() -> None:
    if sys.platform != "linux" or os.geteuid():
        raise FlowweirError("the testbed makes network namespaces, which needs Linux and root")
    require_nfstream()
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        packages = dict.fromkeys(_PACKAGES.get(name, name) for name in missing)
        raise FlowweirError(
            f"the testbed needs {', '.join(missing)}; on Debian: apt-get install {' '.join(packages)}"
        )
    trial = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    if trial.returncode:
        raise FlowweirError(
            f"cannot make namespaces here; a container needs --privileged ({trial.stderr.strip()})"
        )
