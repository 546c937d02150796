import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir.config import load_config
from flowweir.daemon import file_source, followed_logs
from flowweir.daemon.file_source import FileSource
from tests.program import Daemon, eventually, flowweir, json_lines
from tests.records import conn, write_json

HEADER = "#separator \\x09\n#fields\t" + "\t".join(conn()) + "\n#types\ttime\n"


def tsv(record):
    return "\t".join(map(str, record.values())) + "\n"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def follow(tmp_path, size_model):
    daemons = []

    def start(path, *arguments):
        daemons.append(Daemon(tmp_path / "state", "--follow", path, "--model", size_model, *arguments))
        return daemons[-1].started()

    yield start
    for daemon in daemons:
        daemon.kill()


def test_a_log_is_followed_from_its_header_through_rotation_and_truncation(tmp_path, follow):
    log, rows = tmp_path / "conn.log", [tsv(conn(second, uid=f"C{second}")) for second in range(6)]
    log.write_text(HEADER)
    daemon = follow(log)
    append(log, "".join(rows[:3]) + "#close\n")
    assert any("last_record" in name for name in daemon.wait_for_flows(3))
    log.rename(tmp_path / "conn.log.1")
    log.write_text(HEADER + "".join(rows[3:5]))
    daemon.wait_for_flows(5)
    log.write_text(HEADER + rows[5][:20])
    assert daemon.get("/readyz")[0] == 200
    append(log, rows[5][20:])
    daemon.wait_for_flows(6)
    append(log, "cut\tshort\n")
    (letter,) = eventually(lambda: daemon.output("rejected"))
    daemon.stop()
    assert (letter["file"], letter["offset"]) == (str(log), len(HEADER + rows[5]))
    assert [a["flow_id"] for a in daemon.output("alerts") if a["detector"] == "model"] == [
        f"C{second}" for second in range(6)
    ]


def test_a_kill_and_a_rotation_while_down_lose_and_repeat_nothing(tmp_path, follow, size_model):
    folder = tmp_path / "logs"
    folder.mkdir()
    records = [conn(second, source=f"10.0.0.{second % 3}") for second in range(90)]
    (folder / "stderr.log").write_text("listening on eth0\n")
    write_json(folder / "conn.log", records[:30])
    daemon = follow(folder)
    daemon.wait_for_flows(30)
    eventually(daemon.incidents)
    daemon.kill()
    write_json(folder / "conn.log", records[:60]).rename(folder / "conn.log.1")
    write_json(folder / "conn.log", records[60:])
    daemon = follow(folder)
    daemon.wait_for_flows(90)
    daemon.stop()
    assert "journalled steps again" in daemon.log
    assert "stopped after 90 flows" in daemon.log
    flowweir("scan", folder, "--model", size_model, "--out", tmp_path / "out")
    assert [alert["id"] for alert in daemon.output("alerts")] == [
        alert["id"] for alert in json_lines(tmp_path / "out/alerts.jsonl")
    ]


def test_a_topic_and_logs_together_are_refused():
    assert "not both" in flowweir("run", "--topic", "t", "--follow", "x", succeeds=False).stderr


class Follower:
    """A source, with the offsets that the store would hold."""

    def __init__(self, path, state):
        self._config = load_config(None, follow=[path], state=state)
        self.offsets, self.lines = {}, []
        self._open()

    def _open(self):
        self.source = FileSource(self._config)
        self.source.open(self.offsets)

    def drain(self):
        while (read := self.source.poll()).values or self.source.unread():
            assert self.source.fetch(self.source.topic, read.ranges, print).values == read.values
            self.offsets |= {partition: after for partition, (_, after) in read.ranges.items()}
            self.lines += read.values

    def restart(self):
        self.close()
        self._open()

    def close(self):
        self.source.close()


@settings(max_examples=120)
@given(
    st.lists(
        st.sampled_from(["write", "write", "half", "read", "restart", "rename", "copy", "replace"]),
        max_size=20,
    ),
    st.booleans(),
    st.sampled_from(["\n", "\r\n"]),
)
def test_every_line_is_read_once_whatever_happens_to_the_log(
    tmp_path_factory, monkeypatch, events, whole_folder, end
):
    for name, value in {
        "_PAUSE_SECONDS": 0,
        "_LOOK_SECONDS": -1,
        "_STEP_BYTES": 1,
        "_LEAST_BYTES": 300,
    }.items():
        monkeypatch.setattr(file_source, name, value)
    monkeypatch.setattr(followed_logs, "LINGER_SECONDS", -1)
    folder = tmp_path_factory.mktemp("logs")
    log, written, rest = folder / "conn.log", [], ""
    log.touch()
    with closing(Follower(folder if whole_folder else log, tmp_path_factory.mktemp("state"))) as follower:
        for at, event in enumerate([*events, "write", "read"]):
            if event in ("read", "restart"):
                (follower.drain if event == "read" else follower.restart)()
                continue
            append(log, rest)
            rest = ""
            if event in ("write", "half"):
                written.append(json.dumps(conn(at)).encode())
                line = written[-1].decode() + end
                text, rest = (line, "") if event == "write" else (line[:50], line[50:])
                append(log, text)
                continue
            # A log that is named can be found again only if it was seen under that name.
            follower.restart()
            if event == "rename":
                log.rename(folder / f"conn.log.{at}")
                log.touch()
            elif event == "copy":
                shutil.copy(log, folder / f"conn.log.{at}")
                log.write_text("")
            else:
                Path(shutil.copy(log, folder / ".new")).replace(log)
        follower.drain()
    assert sorted(follower.lines) == sorted(written)
