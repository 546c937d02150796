"""From a scorer's packing to the correlator's pipeline, with no broker between them."""

import json
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir import archive
from flowweir.config import Config
from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.scaling import batches, packing
from flowweir.daemon.scaling.batches import Feed, pack, tags_of
from flowweir.daemon.scaling.packing import Packer, Stretch
from flowweir.daemon.source import Read
from flowweir.flows import ipc
from flowweir.flows.table import json_lines
from flowweir.model.predictors import Linear
from flowweir.settings import EngineSettings
from tests.records import conn, size_bundle, table
from tests.scaled import mixed_messages

CONFIG = Config(topic="flows")
SETTINGS = EngineSettings(table_rows=1024, threshold="frozen")
NATIVE = json.loads(json_lines(table([conn()])))
NEVER_ALERTS = replace(size_bundle(), predictor=Linear(np.zeros(4), -5.0))


def read_of(values, first=0):
    return Read(list(values), np.zeros(len(values), np.int64), np.arange(len(values)) + first)


def encoded(records):
    return [json.dumps(record).encode() for record in records]


def scored(messages, first=0, after=None, bundle=None, sent_at=1.0, config=CONFIG):
    """A scorer's batches for those offsets."""
    after = len(messages) if after is None else after
    stretch = Stretch(0, first, after, range(after - first), (first, sent_at + first))
    packer = Packer(config, bundle or size_bundle())
    return [value for _, value in packer.batches(read_of(messages[first:after], first), [stretch])[0]]


def with_own_column(name):
    features = (*size_bundle().features[:3], name)
    references = {kind: known | {name: known["bps"]} for kind, known in size_bundle().references.items()}
    return replace(size_bundle(), features=features, references=references)


class Fed:
    """A pipeline, and all that it has put out."""

    def __init__(self, bundle=None, feed=Feed.of(CONFIG)):  # noqa: B008
        self.pipeline = Pipeline(
            bundle or size_bundle(), SETTINGS, "scored" if feed else "flows", None, {}, feed
        )
        self.alerts, self.letters = [], []

    def take(self, values, unread=(0,), idle=False):
        for outcome in self.pipeline.step(read_of(values), unread, idle):
            self.alerts += [] if outcome.alerts is None else outcome.alerts.to_dicts()
            self.letters += outcome.dead_letters
        return self

    def restart(self):
        state = archive.pack(self.pipeline.snapshot())
        self.pipeline = Pipeline.as_saved({"state": state, "bundle": self.pipeline.engine.bundle.packed})

    def result(self):
        pipeline = self.take([], (), idle=True).pipeline
        return pipeline.engine.flows, pipeline.rejected, pipeline.skipped, self.letters, self.alerts


@settings(max_examples=20)
@given(st.integers(0, 2**32))
def test_any_overlap_of_repeats_gives_the_result_of_one_daemon(seed):
    draw, messages = random.Random(seed), mixed_messages(30, seed)
    correlator, committed = Fed(), 0
    with pytest.MonkeyPatch.context() as patch:
        while committed < len(messages):
            # Each scorer cuts elsewhere, within messages too, and may die at any batch.
            patch.setattr(packing, "_USUAL_RECORDS", draw.randint(3, 40))
            first = draw.randint(max(0, committed - 3), committed)
            after = draw.randint(first + 1, min(len(messages), first + 15))
            values = scored(messages, first, after)
            sent = len(values) if draw.random() < 0.6 else draw.randrange(len(values))
            correlator.take(values[:sent])
            committed = max(committed, after) if sent == len(values) else committed
            if draw.random() < 0.2:
                correlator.restart()
    assert correlator.result() == Fed(feed=None).take(messages).result()
    assert correlator.pipeline.scored.missed == 0


@pytest.mark.parametrize(
    "record", [json.dumps(conn(uid="x" * 250, alerts=False)), "\1" * 2000], ids=["flows", "bad"]
)
def test_one_message_of_many_records_is_cut_to_what_kafka_takes(record):
    count = 5000 if record.startswith("{") else 200
    messages = ["\n".join([record] * count).encode()]
    values = scored(messages)
    assert len(values) > 2
    assert max(map(len, values)) < 1_000_000
    assert Fed().take(values[:2]).take(values).result() == Fed(feed=None).take(messages).result()


def test_a_flow_that_fits_no_message_gets_a_dead_letter(monkeypatch):
    messages = encoded([conn(uid="a"), conn(uid="b" * 250), conn(uid="c")])
    monkeypatch.setattr(packing, "_MAX_BYTES", len(scored(messages, 0, 1)[0]) + 100)
    flows, rejected, _, (letter,), _ = Fed().take(scored(messages)).result()
    assert (flows, rejected, letter["offset"]) == (2, {"too_long": 1}, 1)


def test_a_gap_is_counted_and_logged(caplog):
    messages = encoded(conn(n) for n in range(10))
    correlator = Fed().take(scored(messages, 0, 3) + scored(messages, 7))
    assert (correlator.result()[0], correlator.pipeline.scored.missed) == (6, 4)
    assert "4 messages of partition 0 never came" in caplog.text


def test_a_recreated_topic_is_no_repeat_but_its_own_repeats_are():
    old, new = encoded(conn(n) for n in range(10)), encoded(conn(n) for n in range(10, 14))
    correlator = Fed().take(scored(old) * 2)
    correlator.restart()
    assert correlator.take(scored(new, sent_at=50) * 2).result()[0] == 14


def test_another_model_s_scores_are_never_used_and_nothing_is_lost(caplog):
    messages = mixed_messages(60, 1)
    correlator = Fed().take(scored(messages, 0, 20) + scored(messages, 20, bundle=NEVER_ALERTS))
    assert correlator.result() == Fed(feed=None).take(messages).result()
    assert correlator.pipeline.scored.refused > 100


def test_the_same_model_s_scores_are_used():
    (value,) = scored(encoded([conn(alerts=False)]))
    flows = batches.contents_of(value).flows.with_columns(score=0.75)
    (alert,) = Fed().take([pack(tags_of(value), *ipc.pieces(flows))]).result()[-1]
    assert alert["score"] == 0.75


def test_refused_flows_without_the_model_s_own_columns_get_dead_letters():
    bundle, messages = with_own_column("unsw.sttl"), encoded([NATIVE | {"unsw.sttl": 64}] * 2)
    correlator = Fed(bundle).take(scored(messages, 0, 1, bundle) + scored(messages, 1))
    flows, _, _, (letter,), _ = correlator.result()
    assert (flows, letter["topic"], letter["offset"], letter["reason"]) == (1, "flows", 1, "missing_column")
    assert json.loads(letter["record"])["bytes_fwd"] == 5000


def test_a_new_model_scores_the_rows_that_wait_for_the_merge():
    earlier = Fed().take(scored(encoded(conn(n) for n in range(5))), unread=(0, 1))
    later = Fed(NEVER_ALERTS)
    later.pipeline.restore(earlier.pipeline.snapshot())
    flows, *_, alerts = later.result()
    assert (flows, earlier.alerts, alerts) == (5, [], [])


def test_bad_and_foreign_messages_get_a_dead_letter_each_and_move_nothing():
    messages = encoded([conn()])
    (good,) = scored(messages)
    tags, flows = tags_of(good), batches.contents_of(good).flows
    refused = {
        "not a scorer's batch": [b"", messages[0], *ipc.pieces(table([conn()]))],
        "in format 7": [good.replace(b"scored\1", b"scored\7", 1)],
        "cut short": [good[:40]],
        "damaged": [good.replace(b'"first"', b'"worst"'), pack(tags, dead_letters=[{"reason": "mine"}])],
        "checksum": [good[:-500], good.replace(b"192.0.2.1", b"192.0.2.x")],
        "is refused": [pack(tags, b"not Arrow")],
        "from topic other": scored(messages, config=Config(topic="other")),
        "and group other": scored(messages, config=Config(topic="flows", group="other")),
        "in partition 3": [pack(tags.model_copy(update={"partition": 3}))],
        "lack end": [pack(tags, *ipc.pieces(flows.drop("end")))],
        "column proto": [pack(tags, *ipc.pieces(flows.cast({"proto": pl.String})))],
        "column clock": [pack(tags, *ipc.pieces(flows.with_columns(clock=1)))],
    }
    correlator = Fed()
    for words, values in refused.items():
        correlator.letters.clear()
        correlator.take(values)
        assert [words in letter["detail"] for letter in correlator.letters] == [True] * len(values), words
    assert correlator.take([good]).result()[0] == 1
