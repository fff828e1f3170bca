"""A checksummed append-only log: a directory in which each process writes its own file.

A record holds one value under a key and a span of replications. A truncated or corrupt
record counts as missing. Many cells share a log, so the number of files grows with the jobs
and not with the cells. The bytes of a file never change once they are written.
"""

import os
import pickle
import struct
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from simstat.cache import store
from simstat.core.cell import Span

FLUSH_INTERVAL = 0.25  # seconds for which records may stay buffered
_SCAN_INTERVAL = 0.05  # seconds for which the records of other processes may stay unindexed

_HEADER = struct.Struct("<32sQQQ")  # cell key and record key, span start, span stop, value length
_CHECKSUM_SIZE = 4


class _RecordLocation(NamedTuple):
    path: Path
    offset: int
    length: int


class AppendLog:
    """The log in `directory`. `before_write` may raise, to prevent caching stale results."""

    def __init__(self, directory: Path, before_write: Callable[[], None] = lambda: None) -> None:
        self.directory, self._before_write = directory, before_write
        self._write_path = directory / os.urandom(16).hex()
        self._buffer: list[tuple[str, Span, bytes]] = []
        self._index: dict[str, dict[Span, tuple[_RecordLocation, ...]]] = {}
        self._indexed_sizes: dict[Path, int] = {}
        self._last_flush_time, self._last_scan_time = time.monotonic(), -inf

    def list_files(self) -> list[Path]:
        return sorted(self.directory.glob("?" * 32))

    def list_keys(self) -> set[str]:
        return {key for path in self.list_files() for key, _, _ in iter_records(path)}

    def select_cell(self, cell_key: str) -> CellLog:
        """Return the records under `cell_key`, including those that other processes have added."""
        if time.monotonic() - self._last_scan_time > _SCAN_INTERVAL:
            self._index_new_records()
        return CellLog(self, cell_key)

    def _index_new_records(self) -> None:
        for path in self.list_files():
            with suppress(FileNotFoundError):  # `remove_records` has replaced it
                for record in iter_records(path, self._indexed_sizes.get(path, 0)):
                    self._index_record(*record)
        self._last_scan_time = time.monotonic()

    def _index_record(self, key: str, span: Span, location: _RecordLocation) -> None:
        locations = self._index.setdefault(key, {})
        locations[span] = (*locations.get(span, ()), location)
        self._indexed_sizes[location.path] = location.offset + location.length

    def get_spans(self, key: str) -> Collection[Span]:
        """Return the spans that have a record under `key`."""
        return self._index.get(key, ())

    def read_record(self, key: str, span: Span) -> Any:
        """Return the value for `key` and `span`, or None if it is missing or corrupt.

        A corrupt record is also removed from the index.
        """
        locations = self._index.get(key, {})
        while span in locations:
            location, *others = locations[span]
            try:
                if record := _read_verified_record(location):
                    return pickle.loads(memoryview(record)[_HEADER.size : -_CHECKSUM_SIZE])
            except FileNotFoundError:  # `remove_records` may have moved the record
                self._index_new_records()
                others = list(locations[span][1:])
            locations[span] = tuple(others)
            if not others:
                del locations[span]
        return None

    def append_record(self, key: str, span: Span, value: Any) -> None:
        """Buffer a record. It is written, and becomes readable, at the next `flush`."""
        data = pickle.dumps(value, protocol=5)
        record = _HEADER.pack(bytes.fromhex(key), *span, len(data)) + data
        self._buffer.append((key, span, record + _compute_checksum(record)))

    @property
    def is_flush_due(self) -> bool:
        return time.monotonic() - self._last_flush_time > FLUSH_INTERVAL

    def flush(self) -> None:
        buffered, self._buffer = self._buffer, []
        if buffered:
            self._before_write()
            if not self._write_path.exists():  # it is the first write, or the cache was deleted
                self.directory.mkdir(parents=True, exist_ok=True)
                self._write_path = self.directory / os.urandom(16).hex()
            with self._write_path.open("ab") as stream:
                offset = stream.tell()
                for key, span, record in buffered:
                    stream.write(record)
                    location = _RecordLocation(self._write_path, offset, len(record))
                    self._index_record(key, span, location)
                    offset += len(record)
        self._last_flush_time = time.monotonic()

    def remove_records(self, keys: Collection[str], cutoff: float = inf) -> int:
        """Delete the records of `keys` from the files last written before the timestamp `cutoff`.

        Return the bytes freed. The other records of a file move to a new one of the same age.
        """
        freed_bytes = 0
        for path in self.list_files():
            if (status := path.stat()).st_mtime >= cutoff:
                continue
            retained = [location for key, _, location in iter_records(path) if key not in keys]
            if removed_bytes := status.st_size - sum(location.length for location in retained):
                if retained:
                    with store.write_atomically(path.with_name(os.urandom(16).hex())) as new_path:
                        with new_path.open("wb") as stream:
                            stream.writelines(map(_read_verified_record, retained))
                        os.utime(new_path, ns=(status.st_atime_ns, status.st_mtime_ns))
                path.unlink()
                freed_bytes += removed_bytes
        return freed_bytes


class CellLog(NamedTuple):
    """The records of one cell in `shared_log`. The methods are as for `AppendLog`."""

    shared_log: AppendLog
    cell_key: str

    def get_spans(self, key: str) -> Collection[Span]:
        return self.shared_log.get_spans(self.cell_key + key)

    def read_record(self, key: str, span: Span) -> Any:
        return self.shared_log.read_record(self.cell_key + key, span)

    def append_record(self, key: str, span: Span, value: Any) -> None:
        self.shared_log.append_record(self.cell_key + key, span, value)

    def flush(self) -> None:
        self.shared_log.flush()


class LogEntry(NamedTuple):
    """A value of one cell that covers no particular replications, such as its result."""

    cell_log: CellLog
    key: str

    def exists(self) -> bool:
        """Return whether the entry was written. Only `read_value` detects corruption."""
        return bool(self.cell_log.get_spans(self.key))

    def read_value(self) -> Any:
        return self.cell_log.read_record(self.key, (0, 0))

    def append_value(self, value: Any) -> None:
        self.cell_log.append_record(self.key, (0, 0), value)


def iter_records(path: Path, offset: int = 0) -> Iterator[tuple[str, Span, _RecordLocation]]:
    """Yield the key, span and location of each record from `offset`, up to any truncation."""
    if offset + _HEADER.size > (size := path.stat().st_size):
        return
    with path.open("rb") as stream:
        stream.seek(offset)
        while len(header := stream.read(_HEADER.size)) == _HEADER.size:
            key, start, stop, length = _HEADER.unpack(header)
            location = _RecordLocation(path, offset, _HEADER.size + length + _CHECKSUM_SIZE)
            if (offset := offset + location.length) > size:
                return
            yield key.hex(), (start, stop), location
            stream.seek(offset)


def _read_verified_record(location: _RecordLocation) -> bytes:
    """Return the bytes of the record at `location`, or b"" if its checksum is wrong."""
    with location.path.open("rb") as stream:
        stream.seek(location.offset)
        record = stream.read(location.length)
    return (
        record
        if record[-_CHECKSUM_SIZE:] == _compute_checksum(memoryview(record)[:-_CHECKSUM_SIZE])
        else b""
    )


def _compute_checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_SIZE)
