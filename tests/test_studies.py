import csv
import io
import re
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from flowweir.cli import app
from flowweir.errors import FlowweirError, printable
from flowweir.training.learners import learner
from flowweir.training.studies.report.tables import Table, csv_text
from flowweir.training.studies.settings import StudySettings, load_settings
from tests.labelled import synthetic_flows, write_unsw

CONFIG = Path(__file__).parents[1] / "configs/studies.toml"
TEXT = st.text("ab =+-@\t\n\x1b\\`*_[]()<>|&~$#%^{}!\"',", min_size=1, max_size=12)


def test_the_shipped_config_spells_out_the_defaults_and_its_examples_load(tmp_path):
    shipped = load_settings(CONFIG, "transfer")
    assert shipped.model_copy(update={"learners": {}}) == StudySettings()
    assert all(given.settings == learner(name).SETTINGS for name, given in shipped.learners.items())
    (tmp_path / "c").write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", CONFIG.read_text()))
    assert load_settings(tmp_path / "c", "stacking").datasets["campus"].split == "time"


@given(TEXT)
def test_text_stays_text_in_every_table_format(text):
    table = Table("t", "T", "N", pl.DataFrame({"name": [text], "value": [-1.0]}))
    cell, value = list(csv.reader(io.StringIO(csv_text(table.frame))))[1]
    assert cell in (text, f"'{text}") and not cell.lstrip().startswith(tuple("=+-@")) and value == "-1.0"
    tokens = [
        t
        for t in MarkdownIt().enable(["table", "strikethrough"]).parse(table.markdown())
        if t.type == "inline"
    ]
    assert {child.type for child in tokens[-2].children} <= {"text"} and tokens[-1].content == "-1.0000"
    assert (
        "".join(child.content for child in tokens[-2].children) == printable(text).replace("\n", " ").strip()
    )
    row = table.latex().splitlines()[-3].removesuffix(r" & -1.0000 \\")
    assert not re.search(r"[\\&%$#_^~{}\[]", re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*]\}", "", row))


@pytest.mark.parametrize(
    ("arguments", "config", "message"),
    [
        ("transfer --dataset flows.csv", "", "is not NAME=PATH"),
        ("transfer --dataset ../a=flows.csv", "", "is not NAME=PATH"),
        ("transfer --dataset a=absent", "", "no file or folder"),
        ("transfer --dataset a=empty", "", "holds no flow files"),
        ("transfer --dataset a=.", "", "is inside a data set"),
        ("transfer --dataset a=benign.csv", "", "0 labelled as attacks"),
        ("transfer --dataset doh-l1=flows.csv", "", "needs at least 10 benign"),
        ("transfer --dataset a=flows.csv --units feet", "", "transfer.units"),
        ("transfer --dataset a=flows.csv --learner tea", "", "unknown learner"),
        ("transfer --dataset a=flows.csv", "[transfer", "not valid TOML"),
        ("transfer --dataset a=flows.csv", "transfer.seed = 1", "transfer.seed"),
        ("transfer --dataset a=flows.csv", "datasets.a.columns.label = 'x'", "has no column 'x'"),
        ("stacking --dataset a=flows.csv", "datasets.a.drop = '('", "not a regular expression"),
        ("stacking --dataset a=flows.csv", "datasets.a.drop = '.'", "no feature columns"),
        ("stacking --dataset a=flows.csv --learner x", "learners.x.estimator = 'no.Such'", "cannot build"),
        (
            "stacking --dataset a=flows.csv --learner x",
            "learners.x.estimator = 'sklearn.svm.LinearSVC'",
            "proba",
        ),
        ("stacking --dataset a=flows.csv --learner mlp", "learners.mlp.settings.alpha = -1", "fold 1 failed"),
        (
            "stacking --dataset nsl-kdd=flows.csv",
            "stacking.splits = ['primary']",
            "a training and a test file",
        ),
        ("correlation --dataset a=timeless.csv", "", "no flows with a time"),
        ("correlation --dataset a=flows.csv", "correlation.window = 1", "needs true and false pairs"),
    ],
)
def test_a_mistake_gets_a_clear_error(tmp_path, monkeypatch, arguments, config, message):
    monkeypatch.chdir(tmp_path)
    flows = synthetic_flows(100, 1)
    write_unsw("flows.csv", flows)
    write_unsw("benign.csv", flows.filter(label=0))
    flows.drop("start", "end").write_csv("timeless.csv")
    Path("empty").mkdir()
    Path("c").write_text(config)
    result = CliRunner().invoke(app, ["study", *arguments.split(), "--config=c", "--jobs=1", "--out=out"])
    assert isinstance(result.exception, FlowweirError) and message in str(result.exception)
