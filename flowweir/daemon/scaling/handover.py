"""A state folder that changes its role or its input goes on where it stopped."""

from flowweir.daemon.pipeline import Pipeline
from flowweir.daemon.scaling.progress import Progress
from flowweir.errors import FlowweirError
from flowweir.store.checkpoint import Store


def hand_over(earlier: Pipeline, later: Pipeline, store: Store) -> bool:
    """Positions in the input pass through the store's offsets. Returns whether `later`'s own have changed.

    Call it before `later`'s first snapshot, so that a crash in between repeats it.
    """
    was, now = earlier.scored, later.scored
    if was and now and was.feed.topic == now.feed.topic:
        return False
    if was:
        if any(progress.next[1] for progress in was.progress.values()):
            raise FlowweirError(
                f"this state folder's correlator has only part of a message of {was.feed.topic}; "
                "run it with a scorer until its lag is 0, and then change its role or topic"
            )
        offsets = {partition: progress.next[0] for partition, progress in was.progress.items()}
        store.commit(None, was.feed.topic, offsets, [], 0)
    if now:
        # Scorers read the input from here on, so this would go stale if the topic were recreated.
        with store.transaction() as database:
            database.execute("DELETE FROM witnesses WHERE topic = ?", [now.feed.topic])
        now.progress = {
            partition: Progress((offset, 0), handed_over_at=earlier.saved_at)
            for partition, offset in store.offsets(now.feed.topic).items()
        }
    return was is not None and was.feed.topic == later.topic
