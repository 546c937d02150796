"""The bare loop: consume, decode and score, with no counts, pairs or output."""

from benchmarks.bare_loop import scorer, with_polars
from benchmarks.peers.jobs import harness
from benchmarks.peers.jobs.consume_only import consume

if __name__ == "__main__":
    address, folder = harness.arguments()
    consume(address, scorer(with_polars, folder / "some.bundle", folder / "booster.ubj"))
