"""The job on Bytewax: its Kafka connectors, and operators that take whole batches."""

from collections.abc import Callable
from operator import attrgetter

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource, KafkaSourceMessage
from bytewax.dataflow import Dataflow, Stream
from bytewax.run import cli_main

from benchmarks.peers.jobs import harness
from benchmarks.peers.jobs.model import Model
from benchmarks.peers.jobs.polars_decoder import decode
from benchmarks.peers.jobs.scoring import Scored, scored
from benchmarks.peers.jobs.site import Site

# Both figures are for each partition, and Bytewax joins the partitions' batches. Larger ones were slower.
_BATCH_ROWS = 1000
_SETTINGS = harness.LIBRDKAFKA | {"queued.min.messages": 2000, "statistics.interval.ms": 0}


def kafka_source(flow: Dataflow, address: str) -> Stream[list[bytes]]:
    def values(messages: list[KafkaSourceMessage]) -> list[list[bytes]]:
        return [list(map(attrgetter("value"), messages))] if messages else []

    source = KafkaSource([address], [harness.FLOWS], add_config=_SETTINGS, batch_size=_BATCH_ROWS)
    return op.flat_map_batch("values", op.input("flows", flow, source), values)


def advance(site: Site | None, batch: Scored) -> tuple[Site, list[KafkaSinkMessage]]:
    site = site or Site()
    alerts = [KafkaSinkMessage(None, alert) for alert in site.advance(batch)]
    harness.report(site.flows)
    return site, alerts


def run(source: Callable[[Dataflow, str], Stream[list[bytes]]]) -> None:
    address, folder = harness.arguments()
    model, flow = Model(folder), Dataflow("peer")
    batches = op.map("score", source(flow, address), lambda values: scored(model, values, decode(values)))
    # One key for the site: a key for each host would cost a call for each flow.
    alerts = op.stateful_map("advance", op.key_on("site", batches, lambda _: "site"), advance)
    messages = op.flatten("each", op.key_rm("unkey", alerts))
    op.output("alerts", messages, KafkaSink([address], harness.ALERTS))
    harness.stop_garbage_collector()
    cli_main(flow)  # What `python -m bytewax.run` calls: one worker, and no recovery.


if __name__ == "__main__":
    run(kafka_source)
