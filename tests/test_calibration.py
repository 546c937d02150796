import polars as pl
import pytest

from flowweir.model.calibration import calibrate
from tests.labelled import synthetic_flows
from tests.records import size_bundle

# The first label comes after several chunks without any.
FLOWS = synthetic_flows(3000, 1).with_columns(label=pl.when(pl.int_range(pl.len()) >= 1000).then("label"))


@pytest.mark.parametrize("all_benign", [False, True])
def test_the_flows_that_count_do_not_depend_on_how_they_are_cut(all_benign):
    bundle = size_bundle()
    counted = FLOWS.filter(pl.col("label").ne_missing(1) if all_benign else pl.col("label") == 0)
    cut = calibrate(bundle, [FLOWS.clear(), *FLOWS.iter_slices(300)], 0.05, 0.95, all_benign)
    assert f"from {counted.height:,} benign flows" in cut.threshold_rule
    assert (
        cut.id == calibrate(bundle, [counted], 0.05, 0.95, True).id == cut.with_references(benign=counted).id
    )
