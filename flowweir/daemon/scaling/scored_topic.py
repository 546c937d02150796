"""The scored topic has a partition for each of the input's, so that each keeps its order and its clock."""

import time
from collections.abc import Callable

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from flowweir.errors import FlowweirError
from flowweir.logs import log

_ASK_SECONDS = 5
_SPREAD_SECONDS = 3  # New partitions take a moment to show, and another scorer may have made them.


def provide(admin: AdminClient, topic: str, wanted: int, keep_waiting: Callable[[float], None]) -> None:
    """Create or grow the topic, or say what to create."""
    if (present := _partition_count(admin, topic, keep_waiting)) >= wanted:
        return
    try:
        if not present:
            admin.create_topics([NewTopic(topic, wanted)], request_timeout=_ASK_SECONDS)[topic].result()
            log.info("created topic %s with %d partitions", topic, wanted)
        else:
            growth = [NewPartitions(topic, wanted)]
            admin.create_partitions(growth, request_timeout=_ASK_SECONDS)[topic].result()
            log.info("grew topic %s to %d partitions", topic, wanted)
        refusal = "the broker did not make them"
    except KafkaException as error:
        refusal = error.args[0].str()
    deadline = time.monotonic() + _SPREAD_SECONDS
    while (now_present := _partition_count(admin, topic, keep_waiting)) < wanted:
        if now_present > present:  # Asking for the topic has created it, with the broker's default.
            provide(admin, topic, wanted, keep_waiting)
            return
        if time.monotonic() > deadline:
            raise FlowweirError(
                f"topic {topic} needs {wanted} partitions, as many as the input, and has {present}; "
                f"create or grow it, since flowweir could not ({refusal})"
            )
        time.sleep(0.2)


def _partition_count(admin: AdminClient, topic: str, keep_waiting: Callable[[float], None]) -> int:
    began = time.monotonic()
    while True:
        try:
            return len(admin.list_topics(topic, timeout=_ASK_SECONDS).topics[topic].partitions)
        except KafkaException:
            keep_waiting(time.monotonic() - began)
            time.sleep(0.2)
