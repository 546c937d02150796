"""Arrow batches on the wire."""

import json
import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir.flows import ipc
from flowweir.flows.files import read_all
from flowweir.flows.layout import ReadOptions
from flowweir.flows.messages import decode_messages, encode_messages
from flowweir.flows.table import json_lines
from tests.fuzz import SAMPLES
from tests.program import flowweir
from tests.records import conn, table

FLOWS = table([conn(n, alerts=n % 2, label="Benign") for n in range(5)])


def stream(frame, **options):
    return frame.write_ipc_stream(None, **options).getvalue()


def decoded(*values, **options):
    return decode_messages(values, ReadOptions(**options))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_both_encodings_carry_every_format_unchanged(sample):
    flows = read_all([sample], ReadOptions(own="all"))
    as_json, as_arrow = (
        decoded(*encode_messages(flows, encoding), own="all").batch.flows for encoding in ("json", "arrow")
    )
    assert as_arrow.drop("row").to_dicts() == flows.to_dicts() == as_json.drop("row").to_dicts()


def test_a_large_table_is_cut_into_messages_that_a_broker_accepts():
    flows = pl.concat([FLOWS] * 4000).with_columns(flow_id=pl.int_range(20_000).cast(pl.String))
    values = encode_messages(flows, "arrow")
    assert len(values) > 1
    assert max(map(len, values)) < 1_000_000
    assert decoded(*values).batch.flows.drop("row").equals(flows)


def test_json_and_arrow_mix_and_each_record_keeps_its_place():
    wrong = FLOWS.with_columns(
        src_ip=pl.Series(["::FFFF:10.0.0.1", "nowhere", None, "2001:DB8::0", "10.0.0.2"])
    )
    record = json.dumps(conn(uid="alone")).encode()
    result = decoded(stream(FLOWS.head(2)), record, stream(FLOWS.clear()), stream(wrong), ipc.START, record)
    places = list(zip(result.message.tolist(), result.line.tolist(), strict=True))
    kept = [places[row] for row in result.batch.flows["row"]]
    assert kept == [(0, 0), (0, 1), (1, 0), (3, 0), (3, 2), (3, 3), (3, 4), (5, 0)]
    assert result.batch.flows["src_ip"].to_list()[3:7] == ["10.0.0.1", None, "2001:db8::", "10.0.0.2"]
    address, cut = result.batch.rejected
    assert (places[address.row], address.reason) == ((3, 1), "bad_address")
    assert json.loads(address.record)["src_ip"] == "nowhere"
    assert (places[cut.row], cut.reason) == ((4, 0), "bad_batch")


def test_another_program_may_use_its_own_types_and_a_sensors_names():
    records = [conn(n, uid=f"C{n}") for n in range(3)]
    assert decoded(stream(pl.DataFrame(records))).batch.flows.drop("row").equals(table(records))
    loose = FLOWS.cast({"state": pl.String, "proto": pl.Int64, "bytes_fwd": pl.Float64})
    assert decoded(stream(loose)).batch.flows.drop("row").equals(FLOWS)


def test_impossible_values_become_null_as_they_do_in_json():
    odd = FLOWS.with_columns(bytes_fwd=pl.lit(-1, pl.Int64), duration=float("inf"), label=pl.lit(7, pl.Int8))
    flows = decoded(stream(odd)).batch.flows
    assert flows.select("bytes_fwd", "label").unique().rows() == [(None, 1)]
    assert flows.equals(decoded(*encode_messages(odd, "json")).batch.flows)


@pytest.mark.parametrize(
    ("value", "reason", "cause"),
    [
        (stream(FLOWS, compression="zstd"), "bad_batch", "compressed"),
        (stream(FLOWS)[:-200], "bad_batch", "cut short"),
        (stream(pl.select(bytes_fwd=pl.repeat(None, 10**7))), "bad_batch", "more rows"),
        (
            stream(pl.DataFrame({"flow_id": ["x" * 10_000]})[[0] * 1000].cast(pl.Categorical)),
            "bad_batch",
            "100 times",
        ),
        (stream(pl.DataFrame({"flow_id": ["x" * 10_000]})[[0] * 1000]), "bad_batch", "100 times"),
        (stream(FLOWS.with_columns(src_ip=pl.concat_list("src_ip"))), "bad_batch", "cannot be read"),
        (stream(pl.DataFrame({"colour": ["red"]})), "unknown_format", "fit none"),
    ],
    ids=["compressed", "cut", "rows", "dictionary", "views", "nested", "foreign"],
)
def test_an_unusable_batch_is_one_dead_letter(value, reason, cause):
    batch = decoded(value, stream(FLOWS)).batch
    assert [(r.reason, cause in r.detail) for r in batch.rejected] == [(reason, True)]
    assert batch.flows.drop("row").equals(FLOWS)


@settings(max_examples=300)
@given(st.integers(0, 10**9))
def test_a_damaged_batch_spoils_no_other(seed):
    chance = random.Random(seed)
    value = bytearray(chance.choice([stream, ipc.write])(FLOWS))
    for _ in range(chance.randint(1, 3)):
        value[chance.randrange(4, len(value))] = chance.choice([0, 1, 127, 255, chance.randrange(256)])
    flows = decoded(bytes(value), ipc.write(FLOWS)).batch.flows
    assert flows.tail(5).drop("row").equals(FLOWS)
    assert json_lines(flows).count("\n") == flows.height


def test_the_daemon_finds_the_same_in_either_encoding(site, mirai, unsw_slice):
    site.replay(unsw_slice, mirai, "--encoding", "arrow")
    assert "native" in flowweir("check", "--config", site.config).stdout
    daemon = site.start()
    metrics = daemon.wait_for_flows(23_145 + 20_000)
    daemon.stop()
    assert not any(count for name, count in metrics.items() if name.startswith("rejected_total"))

    site.topic += ".json"
    site.configure()
    site.replay(unsw_slice, mirai)
    plain = site.start(state="json")
    plain.wait_for_flows(23_145 + 20_000)
    plain.stop()
    assert daemon.output("alerts") == plain.output("alerts")
    assert "high" in {incident["severity"] for incident in daemon.incidents()}
