"""The upper limit: a consumer that does nothing with the messages."""

from collections.abc import Callable

from benchmarks.peers.consuming import batches
from benchmarks.peers.jobs import harness


def consume(address: str, work: Callable[[list[bytes]], object]) -> None:
    harness.stop_garbage_collector()
    flows = 0
    for values in batches(address, harness.FLOWS):
        work(values)
        flows += len(values)
        harness.report(flows)


if __name__ == "__main__":
    consume(harness.arguments()[0], len)
