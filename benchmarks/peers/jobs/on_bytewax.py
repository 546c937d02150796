"""The job on Bytewax: its Kafka connectors, and operators that take whole batches."""

from operator import attrgetter

import bytewax.operators as op
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource, KafkaSourceMessage
from bytewax.dataflow import Dataflow
from bytewax.run import cli_main

from benchmarks.peers.jobs import harness
from benchmarks.peers.jobs.model import Model
from benchmarks.peers.jobs.polars_decoder import decode
from benchmarks.peers.jobs.scoring import Scored, scored
from benchmarks.peers.jobs.site import Site


def dataflow(address: str, model: Model) -> Dataflow:
    def score(messages: list[KafkaSourceMessage]) -> list[tuple[str, Scored]]:
        values = list(map(attrgetter("value"), messages))
        # One key for the site: a key for each host would cost a call for each flow.
        return [("site", scored(model, values, decode(values)))] if values else []

    def advance(site: Site | None, batch: Scored) -> tuple[Site, list[bytes]]:
        site = site or Site()
        alerts = site.advance(batch)
        harness.report(site.flows)
        return site, alerts

    flow = Dataflow("peer")
    settings = harness.LIBRDKAFKA | {"statistics.interval.ms": 0}
    source = KafkaSource([address], [harness.FLOWS], add_config=settings, batch_size=harness.BATCH_ROWS)
    batches = op.flat_map_batch("score", op.input("flows", flow, source), score)
    alerts = op.stateful_map("advance", batches, advance)
    messages = op.flat_map(
        "encode", alerts, lambda item: [KafkaSinkMessage(None, value) for value in item[1]]
    )
    op.output("alerts", messages, KafkaSink([address], harness.ALERTS))
    return flow


def main() -> None:
    address, folder = harness.arguments()
    flow = dataflow(address, Model(folder))
    harness.calm_garbage_collector()
    cli_main(flow)  # What `python -m bytewax.run` calls: one worker, and no recovery.


if __name__ == "__main__":
    main()
