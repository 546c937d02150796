from itertools import combinations

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowweir.flows.table import SECOND, TIME
from flowweir.training.studies.correlation.pairs import candidate_pairs, with_episodes
from tests.labelled import synthetic_flows, write_unsw
from tests.program import flowweir

HOSTS = st.sampled_from("abcd")


def alerts_of(rows):
    table = pl.DataFrame(rows, ["start", "src_ip", "dst_ip"], orient="row")
    return table.with_columns((pl.col("start") * SECOND).cast(TIME))


@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 40), HOSTS, HOSTS), min_size=1, max_size=25).map(sorted))
def test_candidates_are_those_that_share_an_address_in_the_window(rows):
    expected = {
        (i, j)
        for (i, a), (j, b) in combinations(enumerate(rows), 2)
        if b[0] - a[0] <= 10 and {*a[1:]} & {*b[1:]}
    }
    assert set(zip(*candidate_pairs(alerts_of(rows), 10, 100, 0), strict=True)) == expected
    few = set(zip(*candidate_pairs(alerts_of(rows), 10, 1, 0), strict=True))
    assert few <= expected and len(few) <= 2 * len(rows)
    assert {later for _, later in few} == {later for _, later in expected}


def test_an_episode_ends_with_a_gap_another_attacker_or_another_family():
    rows = [
        (0, "a", "x"),
        (1800, "a", "y"),
        (3601, "a", "x"),
        (3602, "b", "x"),
        (3603, "a", "x"),
        (3604, "a", "x"),
    ]
    flows = alerts_of(rows).with_columns(
        label=pl.Series([1] * 5 + [0]), family=pl.Series(["scan"] * 4 + ["flood", None])
    )
    episodes = with_episodes(flows, 1800)["episode"].to_list()
    assert episodes[0] == episodes[1] and len(set(episodes[1:5])) == 4 and episodes[5] is None


def test_learned_models_stand_beside_the_rule_within_and_across_data_sets(tmp_path):
    for seed in (1, 2):
        attacker = pl.when(label=1).then(pl.lit("203.0.113.9")).otherwise("src_ip")
        write_unsw(tmp_path / f"{seed}.csv", synthetic_flows(600, seed).with_columns(src_ip=attacker))
    named = ["--dataset=one=1.csv", "--dataset=two=2.csv"]
    flowweir("study", "correlation", *named, "--learner=xgboost", "--jobs=1", "--out=out", cwd=tmp_path)
    results = pl.read_csv(tmp_path / "out/results.csv").pivot("metric", values="value")
    assert results.select("source", "target", "model").n_unique() == 2 * 2 * 3
    rule, learned = (
        results.filter(source="one", target="two", model=m) for m in ("address-and-window", "xgboost")
    )
    saved = pl.read_parquet(tmp_path / "out/predictions/one_to_two.parquet")
    assert rule.select("recall", "precision").row(0) == pytest.approx((1, saved["label"].mean()))
    assert learned.item(0, "f1") > rule.item(0, "f1") + 0.2
    assert saved["earlier"].str.split(":").list.last().cast(int).min() > 420  # The last 30% of the flows.
