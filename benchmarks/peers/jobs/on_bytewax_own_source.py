"""The Bytewax job with its Kafka source replaced, as that builds an object for each message.

Here the user's code does the consuming and keeps no offsets, so this is a hand loop inside Bytewax. It shows
how much of the framework's cost is its connector.
"""

import bytewax.operators as op
from bytewax.dataflow import Dataflow, Stream
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from confluent_kafka import Message

from benchmarks.peers.consuming import from_the_start
from benchmarks.peers.jobs import harness
from benchmarks.peers.jobs.on_bytewax import run


class WholeTopic(StatelessSourcePartition[list[bytes]]):
    def __init__(self, address: str) -> None:
        self._consumer = from_the_start(address, harness.FLOWS, harness.LIBRDKAFKA)

    def next_batch(self) -> list[list[bytes]]:
        messages = self._consumer.consume(harness.BATCH_ROWS, harness.BATCH_SECONDS)
        return [list(map(Message.value, messages))] if messages else []


class BatchSource(DynamicSource[list[bytes]]):
    def __init__(self, address: str) -> None:
        self._address = address

    def build(self, step_id: str, worker_index: int, worker_count: int) -> WholeTopic:
        return WholeTopic(self._address)


def own_source(flow: Dataflow, address: str) -> Stream[list[bytes]]:
    return op.input("flows", flow, BatchSource(address))


if __name__ == "__main__":
    run(own_source)
