"""Write the demo's traffic, and a bundle that fits its normal act, to the working folder."""

import time
from pathlib import Path

from flowweir.demo.story import acts, bundle_for
from flowweir.flows.table import json_lines

SEED = 0

if __name__ == "__main__":
    bundle_for(SEED).save(Path("synthetic.bundle"))
    normal, *others = (act.flows for act in acts(SEED, time.time()))
    # A short first act brings the attacks on screen within three minutes.
    script = [normal.tail(normal.height // 3), *others]
    Path("synthetic.jsonl").write_text("".join(map(json_lines, script)))
