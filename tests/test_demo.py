import re

import polars as pl

from flowweir.demo.story import _calm_run, acts
from flowweir.flows.table import SECOND
from flowweir.testbed import plan
from flowweir.testbed.schedule import attacks
from tests.program import flowweir


def test_the_demo_shows_incidents_far_and_drift_moving():
    output = flowweir("demo", "--seconds", 4).stdout
    rows = re.findall(r"^(normal|attacks|a synthetic)\D+.* ([\d.]+)% .* (\d\.\d\d)", output, re.MULTILINE)
    (first_act, first_far, first_drift), (last_act, _, last_drift) = rows[0], rows[-1]
    assert (first_act, last_act) == ("normal", "a synthetic")
    assert max(float(far) for act, far, _ in rows if act == last_act) > float(first_far)
    assert float(last_drift) > 0.3 > 0.1 > float(first_drift)
    assert f"{plan.SCANNER} scanned" in output
    assert plan.CONTROLLER in output


def test_the_acts_follow_one_another_from_the_given_time_and_hold_every_attack(tmp_path):
    start = 1_900_000_000
    normal, attacked, shifted = (act.flows for act in acts(1, start))
    assert normal["start"].to_physical().min() == start * SECOND
    assert normal["end"].max() <= attacked["end"].min() <= attacked["end"].max() <= shifted["end"].min()
    assert normal["label"].sum() == shifted["label"].sum() == 0
    recorded = attacked.filter(label=1)["family", "src_ip"].rows()
    assert set(recorded) == {(attack.name, attack.source) for attack in attacks(1, 300, tmp_path)}


def test_the_drift_reference_is_not_replayed():
    replayed = pl.concat(act.flows["flow_id"] for act in acts(1, 1_900_000_000))
    reference = _calm_run(1)[0]["flow_id"]
    assert len(reference) > 500
    assert pl.concat([replayed, reference]).is_unique().all()
