"""Where the input's partitions end, which tells a quiet partition from one whose scorer is behind."""

import time

from confluent_kafka import OFFSET_END, KafkaError, KafkaException, TopicPartition

from flowweir import kafka
from flowweir.config import Config
from flowweir.logs import warn_rarely

_REFRESH_SECONDS = 1
_ASK_SECONDS = 2


class InputEnds:
    def __init__(self, config: Config) -> None:
        # A consumer sees the end that scorers do, short of open transactions. This one joins no group.
        self._client = kafka.consumer(config, lambda *_: None)
        self._topic = config.topic or ""
        self._listed_at = -float(_REFRESH_SECONDS)
        self._partitions: list[int] = []
        self.ends: dict[int, int] = {}
        self.are_known = False

    @property
    def are_old(self) -> bool:
        return time.monotonic() - self._listed_at > _REFRESH_SECONDS

    def ask(self) -> None:
        self.are_known = False
        try:
            if self.are_old:
                self._list_partitions()
            latest = [TopicPartition(self._topic, partition, OFFSET_END) for partition in self._partitions]
            answers = self._client.offsets_for_times(latest, timeout=_ASK_SECONDS) if latest else []
            if error := next((answer.error for answer in answers if answer.error), None):
                raise KafkaException(error)
        except KafkaException as error:
            warn_rarely("input ends", "waiting to learn where %s ends: %s", self._topic, error.args[0].str())
        else:
            self.ends, self.are_known = {answer.partition: answer.offset for answer in answers}, True

    def _list_partitions(self) -> None:
        self._client.poll(0)
        topic = self._client.list_topics(self._topic, timeout=_ASK_SECONDS).topics[self._topic]
        if topic.error and topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise KafkaException(topic.error)
        self._partitions, self._listed_at = list(topic.partitions), time.monotonic()

    def close(self) -> None:
        self._client.close()
