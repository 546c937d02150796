"""Which logs are followed: finding new ones, and keeping hold of old ones through rotation and restarts."""

import os
import stat
import time
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import orjson

from flowweir.daemon.followed_log import HEAD_BYTES, Head, Inode, KnownLog, OpenLog, inode_of, read_head
from flowweir.errors import FlowweirError
from flowweir.flows.layout import ReadOptions
from flowweir.logs import log, warn_rarely
from flowweir.staging import staged

# An offset is a log's serial number and a place in it. A partition serves one log after another.
SERIAL = 1 << 40
MAX_LOGS = 500
LINGER_SECONDS = 10  # A writer may go on for a while with a log that has been renamed.
_MAX_REMEMBERED = 2000
_FILE_NAME = "followed.json"


class FollowedLogs:
    def __init__(self, paths: Sequence[Path], state: Path, options: ReadOptions) -> None:
        self.paths = [path.absolute() for path in paths]
        self.known: dict[int, KnownLog] = {}
        self.open: dict[int, OpenLog] = {}  # By partition.
        self._file = state / _FILE_NAME
        self._options = options
        self._last_serial = 0
        self._passed_over: dict[Inode, tuple[int, bool]] = {}  # Its size then, and whether that was logged.

    def resume(self, offsets: Mapping[int, int]) -> None:
        try:
            saved = orjson.loads(self._file.read_bytes()) if self._file.exists() else []
            self.known = {k["serial"]: KnownLog(**k | {"head": Head(**k["head"])}) for k in saved}
        except (ValueError, TypeError, KeyError) as error:
            raise FlowweirError(f"{self._file} is damaged; delete it to read the logs again") from error
        self._last_serial = max([0, *self.known, *(offset // SERIAL for offset in offsets.values())])
        for known in [known for known in self.known.values() if not known.is_done]:
            serial, position = divmod(offsets.get(known.partition, 0), SERIAL)
            if {Path(known.path), Path(known.path).parent}.isdisjoint(self.paths):
                known.is_done = True
            else:
                self._reopen(known, position if serial == known.serial else known.head.start, is_loss=True)
        self._save()

    def close(self) -> None:
        for partition in list(self.open):
            self._let_go(partition)

    def refresh(self) -> None:
        """A truncated log goes on in its copy, if rotation has left one beside it."""
        for partition, current in list(self.open.items()):
            had_more = current.has_more
            if not current.refresh():
                self._let_go(partition)
                self._reopen(current.known, current.position, is_loss=had_more)
                self._save()

    def look(self) -> None:
        """Open new logs, and close those that have left and are read to their end."""
        watched = self._watched()
        for partition, current in list(self.open.items()):
            is_quiet = time.monotonic() - current.last_growth > LINGER_SECONDS
            if is_quiet and inode_of(current.status) not in watched:
                current.has_ended = True
                if not current.has_more:
                    self._let_go(partition)
                    current.known.is_done = True
                    self._save()
        self._passed_over = {inode: seen for inode, seen in self._passed_over.items() if inode in watched}
        taken = self._taken()
        for inode, (path, size) in watched.items():
            seen_size, was_logged = self._passed_over.get(inode, (-1, False))
            if inode in taken or seen_size == min(size, HEAD_BYTES):
                continue
            try:
                self._adopt(path)
            except OSError as error:
                warn_rarely("unreadable", "cannot read %s: %s", path, error.strerror)
            except FlowweirError as error:
                self._passed_over[inode] = min(size, HEAD_BYTES), True
                if not was_logged:
                    (log.warning if path in self.paths else log.info)("not following %s: %s", path, error)

    def _watched(self) -> dict[Inode, tuple[Path, int]]:
        found = {}
        for given in self.paths:
            for path in sorted(given.glob("[!.]*")) if given.is_dir() else [given]:
                try:
                    status = path.stat()
                except OSError as error:
                    if not self.open:
                        warn_rarely("no log", "waiting for %s: %s", path, error.strerror)
                    continue
                if stat.S_ISREG(status.st_mode):
                    found[inode_of(status)] = path, status.st_size
                elif path == given:
                    raise FlowweirError(f"cannot follow {path}: it is neither a file nor a folder")
        return found

    def _adopt(self, path: Path) -> None:
        in_folder = path not in self.paths
        with path.open("rb") as file:
            if (head := read_head(file.fileno(), self._options, in_folder)) is None:
                return
            status = os.fstat(file.fileno())
            for partition, current in self.open.items():
                is_deleted = not current.status.st_nlink
                if current.known.head == head and is_deleted and status.st_size >= current.position:
                    # Replaced by a longer version of itself, as rsync does.
                    self._let_go(partition)
                    self.open[partition] = OpenLog(current.known, os.dup(file.fileno()), current.position)
                    return
            for known in self.known.values():
                if in_folder and known.head == head and known.path != str(path):
                    raise FlowweirError(f"it is a copy of {known.path}")
            if len(self.open) >= MAX_LOGS:
                warn_rarely("too many", "%s must wait: %d logs are followed already", path, MAX_LOGS)
                return
            self._last_serial += 1
            partition = next(number for number in count() if number not in self.open)
            known = KnownLog(self._last_serial, partition, _as_text(path), status.st_ino, head)
            self.known[known.serial] = known
            self.open[partition] = OpenLog(known, os.dup(file.fileno()), head.start)
        # Before any step can commit an offset in it.
        self._save()
        log.info("following %s", path)

    def _reopen(self, known: KnownLog, position: int, is_loss: bool) -> None:
        if (descriptor := known.find(position, self._taken())) is not None:
            self.open[known.partition] = OpenLog(known, descriptor, position)
            return
        known.is_done = True
        if is_loss:
            log.warning(
                "the earlier %s is gone; anything after its byte %d was not read", known.path, position
            )

    def _taken(self) -> set[Inode]:
        return {inode_of(current.status) for current in self.open.values()}

    def _let_go(self, partition: int) -> None:
        os.close(self.open.pop(partition).descriptor)

    def _save(self) -> None:
        done = [serial for serial, known in self.known.items() if known.is_done]
        for serial in done[:-_MAX_REMEMBERED]:
            del self.known[serial]
        try:
            with staged(self._file) as file:
                file.write(orjson.dumps(list(self.known.values())))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise FlowweirError(f"cannot write {self._file}: {error.strerror}") from error


def _as_text(path: Path) -> str:
    return str(path).encode(errors="replace").decode()
