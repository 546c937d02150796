"""The console over HTTP, on a real store and engine."""

import base64
import http.client
import json
import random
import shlex
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import SecretStr

from flowweir.console.commands import review_commands, silence_commands
from flowweir.console.picture import MAX_ROWS, picture_of
from flowweir.daemon import allowance
from flowweir.daemon.access import Refusal
from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.rates import Rates
from flowweir.daemon.server import Server
from flowweir.daemon.status import Status
from flowweir.store.checkpoint import Store
from flowweir.store.silences import all_silences
from tests.program import flowweir
from tests.records import A, B, Run, conn

TOKEN = "correct horse battery staple"
PAGES = ("/", "/incidents", "/health", "/api/incidents", "/api/health")
UNANSWERED = {"conn_state": "S0", "orig_pkts": 1, "orig_ip_bytes": 60, "resp_pkts": 0, "resp_ip_bytes": 0}


class Served:
    """The daemon's server and store around an engine that has done its work, with no broker."""

    def __init__(self, state, engine, incidents=(), listen="127.0.0.1:0", token=None):
        self.state, self.store = state, Store(state)
        self.store.commit(None, "flows", {}, incidents, 0)
        pipeline = Pipeline(engine.bundle, engine.settings, "flows", None)
        pipeline.engine = engine
        self.status = Status(SimpleNamespace(is_up=True, lag=0), pipeline, recovered=True)
        self._server = Server(listen, self.status, state, token and SecretStr(token))
        self._server.start()
        self._port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self._port}"

    def get(self, path, method="GET", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return SimpleNamespace(
                code=response.status, headers=response.headers, text=response.read().decode()
            )

    def json(self, path):
        response = self.get(f"/api{path}")
        assert response.code == 200, response.text
        return json.loads(response.text)

    def close(self):
        self._server.stop()
        self.store.close()


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(incidents=(), engine=None, **options):
            served = Served(tmp_path / "the site's state", engine or Run().engine, incidents, **options)
            return stack.enter_context(closing(served))

        yield start


def small_incident():
    (incident,) = Run().feed([conn(0), conn(1)]).finish()
    return incident


def varied_incidents(count=130):
    """Invented, with days 1 to 28 of one month, three severities and two kinds."""
    model = small_incident()
    return [
        model
        | {
            "id": f"{n * 7919:020x}",
            "severity": ("low", "medium", "high")[n % 3],
            "status": "closed" if n % 5 else "open",
            "title": f"Case {n}" + (" at 100% load" if n == 7 else ""),
            "first_seen": f"2024-05-{1 + n % 28:02}T10:00:00.500000Z",
            "last_seen": f"2024-05-{1 + n % 28:02}T11:00:00.500000Z",
            "kinds": ["beacon", "model"] if n % 2 else ["flood"],
            "sources": [f"10.0.0.{n}"],
            "targets": ["2001:db8::1"] if n == 9 else [B],
        }
        for n in range(count)
    ]


FILTERED = {
    "severity=high&kind=flood": range(2, 130, 6),
    "host=10.0.0.1": [1],
    "host=2001:DB8::1": [9],
    "q=10.0.0.12": [12, *range(120, 130)],
    "q=LOAD+case": [7],
    "q=%25": [7],
    "q=_": [],
    "q='+OR+1=1+--": [],
    f"q={7919 * 4:020x}": [4],
    "since=2024-05-28T11:00": range(27, 130, 28),
    "since=2024-05-28T11:00:01": [],
    "until=2024-05-01T10:00": range(0, 130, 28),
    "since=2024-05-02T10:20&until=2024-05-02T10:30": range(1, 130, 28),
}


def cases(titles):
    return sorted(int(title.split()[1]) for title in titles)


def test_filters(serve):
    served = serve(varied_incidents())
    only_live = {
        "status=open&severity=low": range(0, 130, 15),
        "host=2001:db8:0::0:1": [9],
        "until=2024-05-01T12:00%2B02:00": range(0, 130, 28),
    }
    for query, expected in (FILTERED | only_live).items():
        found = served.json(f"/incidents?{query}")
        assert cases(incident["title"] for incident in found["incidents"]) == list(expected), query
        assert found["matches"] == len(expected)


def test_pages_hold_each_incident_once_and_the_worst_first(serve):
    incidents = varied_incidents()
    served = serve(incidents)
    pages = [served.json(f"/incidents?page={page}") for page in (1, 2, 3, 4)]
    assert [(len(page["incidents"]), page["matches"]) for page in pages] == [
        (n, 130) for n in (50, 50, 30, 0)
    ]
    listed = [incident for page in pages for incident in page["incidents"]]
    assert {incident["id"] for incident in listed} == {incident["id"] for incident in incidents}
    order = [(("low", "medium", "high").index(i["severity"]), i["last_seen"]) for i in listed]
    assert order == sorted(order, reverse=True)
    assert "The list ends before this page" in served.get("/?page=4").text
    assert 'href="?kind=flood&amp;page=2"' in served.get("/?kind=flood").text
    assert 'rel="next"' not in served.get("/?kind=flood&page=2").text


def test_bad_requests_are_refused_in_words(serve):
    served = serve(varied_incidents(3))
    refusals = {
        "severity=dire": "severity is one of high, medium, low",
        "kind=%3Cb%3E": "kind is one of",
        "page=0": "from 1 to 100",
        "page=101": "from 1 to 100",
        "page=%C2%B2": "from 1 to 100",
        "host=10.0.0": "whole IP address",
        "since=yesterday": "a time such as",
        "until=0001-01-01T00:00%2B05:00": "a time such as",
        "since=2024-05-02&until=2024-05-01": "later than",
        "q=%ff": "not UTF-8",
        "q=a%00b": "printable",
        "q=" + "a" * 201: "200",
        "q=" + "a+" * 9: "8 words",
        "q=a&q=b": "once",
        "%3Cb%3E=1": "unknown parameter",
    }
    for query, words in refusals.items():
        page, data = served.get(f"/incidents?{query}"), served.get(f"/api/incidents?{query}")
        assert (page.code, data.code) == (400, 400), query
        assert words in page.text and words in json.loads(data.text)["message"]
        assert "<b>'" not in page.text and "<b>&#39;" not in page.text
    for path in ("/incidents/ffff", "/incidents/000", "/incidents/../store.sqlite", "/api/nothing"):
        assert served.get(path).code == 404
    assert served.get("/incidents", "POST").code == 501
    (served.state / "store.sqlite").unlink()
    assert served.get("/incidents").code == 503


def test_an_incident_is_served_whole_and_a_merged_one_leads_to_its_survivor(serve):
    merged, middle, survivor = varied_incidents(3)
    merged |= {"status": "merged", "merged_into": middle["id"]}
    middle |= {"status": "merged", "merged_into": survivor["id"]}
    served = serve([merged, middle, survivor])
    assert served.json(f"/incidents/{survivor['id']}") == survivor
    assert [incident["id"] for incident in served.json("/incidents")["incidents"]] == [survivor["id"]]
    for root in ("", "/api"):
        path = f"{root}/incidents/{merged['id']}"
        for _ in range(2):
            path = served.get(path).headers["Location"]
        assert (path, served.get(path).code) == (f"{root}/incidents/{survivor['id']}", 200)


def test_loopback_refuses_foreign_host_headers(serve):
    served = serve([small_incident()])
    for host in ("localhost", "LOCALHOST:9471", "127.0.0.1:1", "[::1]:9471"):
        assert A in served.get("/", Host=host).text
    for host in ("rebind.example", "127.0.0.1.rebind.example", "localhost.example:9471", "", "[::1"):
        for path in PAGES:
            response = served.get(path, Host=host)
            assert response.code == 403 and A not in response.text
    assert served.get("/healthz", Host="rebind.example").code == 200
    policy = served.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_beyond_loopback_there_is_no_console_without_a_token(serve):
    served = serve([small_incident()], listen="0.0.0.0:0")
    for path in PAGES:
        response = served.get(path, Host="localhost", Authorization="Bearer ")
        assert response.code == 403 and "console_token" in response.text


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "127.0.0.1:0"])
def test_a_token_opens_the_console_and_health_checks_need_none(serve, listen, capfd):
    def basic(text):
        return f"Basic {base64.b64encode(text.encode()).decode()}"

    incident = small_incident()
    served = serve([incident], listen=listen, token=TOKEN)
    wrong = (
        "",
        TOKEN,
        f"Bearer {TOKEN[:-1]}",
        f"Bearer {TOKEN}x",
        "Bearer é",
        "Basic é=",
        basic(f"{TOKEN}:"),
    )
    for path in (*PAGES, f"/incidents/{incident['id']}"):
        for authorization in wrong:
            response = served.get(path, Authorization=authorization)
            assert response.code == 401 and A not in response.text
            assert response.headers["WWW-Authenticate"].startswith("Basic")
        for authorization in (f"Bearer {TOKEN}", basic(f"anyone:{TOKEN}")):
            response = served.get(path, Authorization=authorization)
            assert response.code == 200 and TOKEN not in response.text
    assert served.get("/healthz").code == served.get("/readyz").code == 200
    assert capfd.readouterr() == ("", "")


def test_incidents_are_read_while_the_scoring_loop_holds_its_locks(serve):
    incident = small_incident()
    served = serve([incident])
    with served.status.lock, served.store.transaction() as database:
        database.execute("DELETE FROM incidents")
        assert served.json("/incidents")["matches"] == 1
        assert served.json(f"/incidents/{incident['id']}")["title"] == incident["title"]


def test_the_offered_commands_run_as_they_are_copied(serve):
    (incident,) = Run().feed([conn(n / 9, "10.0.0.5", B, n, **UNANSWERED) for n in range(1, 400)]).finish()
    served = serve([incident])
    (silence,) = silence_commands(incident, served.state).values()
    for command in (silence, review_commands(incident, served.state)["It was a false alarm"]):
        name, *arguments = shlex.split(command)
        assert name == "flowweir"
        flowweir(*arguments)
    (stored,) = all_silences(served.state)
    assert (stored["network"], stored["detector"], stored["port"]) == ("10.0.0.5/32", "port_scan", None)
    assert served.json("/incidents")["incidents"][0]["review"]["verdict"] == "false"
    assert "marked false by" in served.get(f"/incidents/{incident['id']}").text


def test_health_shows_the_engines_figures_and_curves_as_far_apart_as_its_ks(serve):
    run = Run(drift_window=1000).feed([conn(n, alerts=False, label="Benign") for n in range(1000)])
    run.feed([conn(1000 + n, alerts=n < 750, label="Benign") for n in range(1000)])
    served = serve(engine=run.engine)
    served.status.pipeline.rejected["bad_json"] = 3
    health = served.json("/health")
    assert (health["flows"], health["far"], health["recall"]) == (2000, 0.375, None)
    assert health["rejected_by_reason"] == {"bad_json": 3}
    assert (health["model"]["id"], health["model"]["threshold"]) == (run.engine.bundle.id, 0.5)
    sent = next(feature for feature in health["drift"]["features"] if feature["name"] == "bytes_fwd")
    assert sent["has_drifted"]
    for against, gap in (("training", 0.25), ("site", 0.75)):
        drawn = np.abs(np.subtract(sent["shares"]["current"], sent["shares"][against])).max()
        assert drawn == sent["ks"][against] == gap
    page = served.get("/health").text
    assert "37.50%" in page and "earlier traffic in bytes_fwd" in page


def test_empty_states_say_what_is_missing(serve):
    served = serve()
    assert "No flows have arrived" in served.get("/").text
    assert "No incident matches" in served.get("/?q=x").text
    served.status.source.is_up = False
    page = served.get("/health").text
    for words in ("does not answer", "needs flows labelled benign", "Drift needs 500 flows"):
        assert words in page
    served.status.recovered = False
    assert served.get("/health").code == 503


def test_rates_are_per_second_between_steps():
    rates = Rates()
    for now, flows, alerts in ((0, 1000, 0), (1, 1100, 0), (5, 1500, 10), (15, 1500, 10)):
        rates.note(now, flows, alerts)
    assert rates.described() == {"seconds": 15, "flows": [100, 0], "alerts": [2, 0]}


def test_the_picture_of_two_hosts_and_of_a_sweep_of_thousands():
    pair = picture_of(small_incident())
    assert [node.label for node in pair.sources + pair.targets] == [A, B]
    assert ([line.style for line in pair.lines], pair.is_cut) == (["low"], False)
    sweep = [conn(n / 50, "10.0.0.5", f"10.8.{n >> 8}.{n & 255}", 22, **UNANSWERED) for n in range(2000)]
    (incident,) = Run().feed(sweep).finish()
    swept = picture_of(incident).targets[0]
    assert (swept.label, swept.note) == (f"{incident['evidence'][0]['amount']:,} hosts swept", "port 22")


@pytest.mark.parametrize("count", [1, MAX_ROWS, MAX_ROWS + 1, 256])
@pytest.mark.parametrize("pattern", ["10.1.1.{}", "10.1.{}.1", "{}.1.1.1", "2001:db8:0:{}::1"])
def test_the_picture_holds_every_listed_host_in_a_few_rows(count, pattern):
    hosts = [pattern.format(n) for n in random.Random(count).sample(range(256), count - 1)]
    picture = picture_of(small_incident() | {"sources": [*hosts, A], "targets": [*hosts, B]})
    for nodes, named in ((picture.sources, A), (picture.targets, B)):
        assert len(nodes) <= MAX_ROWS and nodes[0].label == named
        assert sorted(host for node in nodes for host in node.hosts) == sorted([*hosts, named])
    assert sum(line.style != "unrecorded" for line in picture.lines) == 1
    assert picture.is_cut == (count == 256)


@pytest.mark.parametrize(
    ("is_free", "pace", "share"), [(True, 1, 1), (False, 1, 0.015), (False, 0.5, 0.0075), (False, 0, 0.00375)]
)
def test_requests_get_a_share_of_the_daemons_time_unless_it_is_free(monkeypatch, is_free, pace, share):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, thread_time=lambda: 0.05)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    clock.process_time = lambda: pace * clock.now
    monkeypatch.setattr(allowance, "time", clock)
    turns = allowance.Allowance(lambda: is_free)
    for _ in range(1000):
        with turns.turn():
            clock.sleep(0.05)
    assert 50 / clock.now == pytest.approx(share, rel=0.02)


def test_pages_wait_only_while_flows_do(serve, monkeypatch):
    pauses = []

    def catch_up(seconds):
        pauses.append(seconds)
        served.status.source.lag = 0

    clock = SimpleNamespace(monotonic=float, process_time=float, thread_time=lambda: 1, sleep=catch_up)
    monkeypatch.setattr(allowance, "time", clock)
    served = serve()
    for lag, expected in ((0, 0), (0, 0), (9, 0), (9, 1), (0, 1)):
        served.status.source.lag = lag
        assert (served.get("/").code, len(pauses)) == (200, expected)


def test_waiting_requests_are_capped(monkeypatch):
    monkeypatch.setattr(allowance, "MAX_WAITING", 1)
    turns, refused = allowance.Allowance(lambda: True), []

    def ask():
        try:
            with turns.turn():
                refused.append(None)
        except Refusal as refusal:
            refused.append(refusal.code)

    with turns.turn():
        (thread := threading.Thread(target=ask)).start()
        thread.join(60)
    ask()
    assert refused == [429, None]
