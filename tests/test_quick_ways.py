"""Each shortcut gives what the plain way gives."""

import json
import random
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.dispatcher import Dispatcher
from xgboost import XGBClassifier

from flowweir.engine import warm_up
from flowweir.flows import delimited
from flowweir.flows.labels import label_of
from flowweir.flows.layout import ReadOptions
from flowweir.flows.protocols import protocol_number
from flowweir.flows.table import json_lines
from flowweir.flows.times import TimeReader
from flowweir.model.bundle import Bundle
from flowweir.training.learners.xgboost import freeze
from tests.fuzz import SAMPLES, damaged
from tests.records import Run, conn

_TABLES = [path for path in SAMPLES if path.suffix == ".txt" and path.read_text().split("\n")[1][0].isdigit()]


@pytest.mark.parametrize("sample", _TABLES, ids=lambda path: path.name)
def test_plain_rows_read_the_same_without_vetting_and_as_text(sample, monkeypatch):
    top, row = sample.read_bytes().splitlines()[:2]
    header, compared = delimited.read_header(top.decode(), ReadOptions(own="all")), 0
    for seed in range(25):
        lines = [row.decode(), damaged(row, random.Random(seed)).decode(errors="replace"), row.decode()]
        if quick := delimited.decode_plain(
            "".join(f"{line}\n" for line in lines).encode(), header, TimeReader()
        ):
            with monkeypatch.context() as patch:
                patch.setattr(delimited, "_numeric", lambda *_: {})
                vetted = delimited.decode(pl.Series(lines), header, TimeReader())
            assert (quick[0].flows.to_dicts(), quick[0].rejected) == (
                vetted.flows.to_dicts(),
                vetted.rejected,
            )
            compared += 1
    assert compared


def test_a_long_row_and_a_short_one_do_not_cancel_out():
    top, row = next(path for path in SAMPLES if path.name == "zeek.txt").read_text().splitlines()
    text = f"{row}\t1\n{row.rpartition(chr(9))[0]}\n".encode()
    assert delimited.decode_plain(text, delimited.read_header(top, ReadOptions()), TimeReader()) is None


@pytest.mark.parametrize("meaning", [protocol_number, label_of])
@pytest.mark.parametrize("words", [["TCP", "17", None, "", "Benign", "ipv6-icmp"], [None]])
def test_a_word_means_the_same_in_a_long_column(meaning, words):
    few = pl.DataFrame({"word": words}, {"word": pl.String})
    many = pl.concat([few] * 3000).select(meaning(pl.col("word")))
    assert many.equals(pl.concat([few.select(meaning(pl.col("word")))] * 3000))


@given(
    st.lists(st.text('{}",:id\\\n[]') | st.sampled_from(['},{"id":', "},{", ',{"id']), min_size=1, max_size=5)
)
def test_no_text_breaks_a_json_line(texts):
    table = pl.DataFrame({"id": texts, "more": [[text] for text in texts], "last": texts})
    assert list(map(json.loads, json_lines(table).split("\n")[:-1])) == table.to_dicts()


@settings(max_examples=12)
@given(st.integers(1, 9), st.integers(1, 600))
def test_trees_of_any_depth_score_as_in_xgboost(depth, rows):
    chance = np.random.default_rng(depth)
    values = chance.normal(size=(2000, 5)).round(1)
    classifier = XGBClassifier(n_estimators=4, max_depth=depth, n_jobs=1)
    classifier.fit(values, values[:, 0] + chance.normal(size=2000) > 0)
    trees = freeze(classifier)
    trees.check(5)
    assert np.abs(trees.predict(values[:rows]) - classifier.predict_proba(values[:rows])[:, 1]).max() < 1e-6


def test_trees_that_loop_are_refused():
    trees = Bundle.load(None).predictor
    left = trees.left.copy()
    left[left[0]] = 0
    with pytest.raises(ValueError, match="malformed"):
        replace(trees, left=left).check(16)


@pytest.mark.parametrize("threshold", [0.0, 0.85])
def test_no_shape_of_input_makes_a_kernel_compile_after_the_warm_up(threshold):
    """Each new kind of array would stall a running daemon for seconds."""
    bundle = replace(Bundle.load(None), threshold=threshold)
    warm_up(bundle)
    modules = [module for name, module in sys.modules.items() if name.startswith("flowweir.")]
    kernels = {
        value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)
    }
    before = {kernel: len(kernel.signatures) for kernel in kernels}
    assert sum(before.values()) > 10
    run = Run(bundle)
    for records in ([conn()], [conn(n, port=n) for n in range(600)], [conn(orig_pkts=None)] * 2):
        run.feed(records).engine.drift_report()
    assert {kernel: len(kernel.signatures) for kernel in kernels} == before


def test_full_width_letters_mean_what_plain_ones_do():
    wide = [("".join(chr(ord(letter) + 0xFEE0) for letter in word),) for word in ("BENIGN", "tcp")]
    words = pl.DataFrame(wide, ["word"], orient="row")
    assert words.select(label_of(pl.col("word"))).to_series().to_list() == [0, 1]
    assert words.select(protocol_number(pl.col("word"))).to_series().to_list() == [None, 6]
