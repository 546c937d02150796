"""After a restart: load the snapshot, and run the journal's steps again with the outputs muted."""

from collections.abc import Callable, Iterator
from typing import Any

from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.source import FILES, Ranges, Read, Source
from flowweir.logs import log
from flowweir.store.checkpoint import Store

_FETCH_MESSAGES = 100_000
_FETCH_BYTES = 32 << 20  # One message can hold thousands of flows.

Entry = dict[str, Any]


def journal_entry(ranges: Ranges, unread: set[int], idle: bool, count: int = 0, size: int = 0) -> Entry:
    return {
        "read": [[partition, *bounds] for partition, bounds in ranges.items()],
        "unread": sorted(unread),
        "idle": idle,
        "count": count,
        "bytes": size,
    }


def recover(
    store: Store, source: Source, is_recreated: bool, keep_waiting: Callable[[float], None]
) -> Pipeline | None:
    """The pipeline as it stood at the last committed step, or None for a new store."""
    if not (parts := store.snapshot()):
        return None
    pipeline, journal = Pipeline.as_saved(parts), store.journal()
    missing = 0
    for entries, span in _spans(journal):
        fetched = source.fetch(pipeline.topic, span, keep_waiting) if span and not is_recreated else Read()
        for entry in entries:
            read = fetched.within(_ranges(entry))
            missing += max(0, entry["count"] - len(read.values))
            for _ in pipeline.step(read, entry["unread"], entry["idle"], entry.get("silences")):
                keep_waiting(0)
    if journal:
        log.info("recovered from an unclean stop: ran %d journalled steps again", len(journal))
    if missing:
        source.deleted += missing
        log.warning(
            "%s has deleted %d journalled records; open incidents and totals may now count less",
            "log rotation" if pipeline.topic == FILES else "Kafka",
            missing,
        )
    return pipeline


def _ranges(entry: Entry) -> Ranges:
    return {partition: (first, after) for partition, first, after in entry["read"]}


def _spans(journal: list[Entry]) -> Iterator[tuple[list[Entry], Ranges]]:
    """Runs of steps whose messages are fetched together."""
    entries: list[Entry] = []
    span: Ranges = {}
    size = 0
    for entry in journal:
        ranges = _ranges(entry)
        went_back = any(first < span.get(p, (0, 0))[1] for p, (first, _) in ranges.items())
        count = sum(after - first for first, after in span.values())
        if went_back or count > _FETCH_MESSAGES or size > _FETCH_BYTES:
            yield entries, span
            entries, span, size = [], {}, 0
        entries.append(entry)
        size += entry.get("bytes", 0)
        span |= {p: (span.get(p, (first,))[0], after) for p, (first, after) in ranges.items()}
    yield entries, span
