"""Reading a file from its start, where rosbags can't or is slow.

It refuses a file without its index, as after a power loss, and an MCAP of ROS 1 messages, and it
copies each message three times. These readers give what is whole, also from a chunk that is not.
"""

import bz2
import contextlib
import io
import math
import sqlite3
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.records import Data, Record, Topic, type_name

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Wanted = Callable[[Topic], bool]
Damaged = Callable[[], object]
_MOST_RECORD_BYTES = 2**29
"""Twice the largest image. A greater length is damage, and must not be allocated."""
_BROKEN = (
    EOFError,
    OSError,
    OverflowError,
    ValueError,
    KeyError,
    RuntimeError,
    struct.error,
    zstd.ZstdError,
)
_UNPACKERS: dict[bytes, Any] = {b"zstd": zstd.open, b"lz4": lz4.frame.open, b"bz2": bz2.open}
_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK, _MCAP_DATA_END = 3, 4, 5, 6, 15
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\5", b"\7"


def scan(path: Path, wanted: Wanted, damaged: Damaged) -> Iterator[Record]:
    """`damaged` is told if anything had to be left."""
    with path.open("rb") as file:
        magic, size = file.read(16), path.stat().st_size
        if magic.startswith(b"\x89MCAP0\r\n"):
            file.seek(8)
            records = _Mcap(wanted, damaged).records(file, None)
        elif magic.startswith(b"#ROSBAG V2.0\n"):
            file.seek(13)
            records = _Ros1(wanted, damaged, size).records(file, None)
        elif magic == b"SQLite format 3\0":
            records = (each for each in _rows(path, damaged) if wanted(each.topic))
        else:
            raise InputError(f"{path} is no MCAP, SQLite or ROS 1 bag; record it again")
        yield from _until_broken(records, damaged)


def _until_broken(records: Iterator[Record], damaged: Damaged) -> Iterator[Record]:
    try:
        yield from records
    except _BROKEN:
        damaged()


def _take(stream: BinaryIO, size: int) -> bytes:
    if size > _MOST_RECORD_BYTES or len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _sized(stream: BinaryIO) -> bytes:
    """Both formats put a 32-bit length before a text or a field."""
    return _take(stream, int.from_bytes(_take(stream, 4), "little"))


class _Scanner(ABC):
    def __init__(self, wanted: Wanted, damaged: Damaged) -> None:
        self._wanted, self._damaged = wanted, damaged

    @abstractmethod
    def records(self, stream: BinaryIO, end: float | None) -> Iterator[Record]:
        """Those of a chunk, up to `end` or the stream's own; with None, of the whole file."""

    def _chunk(self, file: BinaryIO, size: int, compression: bytes) -> Iterator[Record]:
        end = file.tell() + size
        if compression in (b"", b"none"):
            yield from _until_broken(self.records(file, end), self._damaged)
        else:
            packed = io.BytesIO(file.read(min(size, _MOST_RECORD_BYTES)))
            inside = self.records(_UNPACKERS[compression](packed), math.inf)
            yield from _until_broken(inside, self._damaged)
        file.seek(end)

    def _message(self, stream: BinaryIO, topic: Topic, time: int, size: int) -> Iterator[Record]:
        if self._wanted(topic):
            yield Record(topic, time, _take(stream, size))
        else:
            stream.seek(size, io.SEEK_CUR)


class _Mcap(_Scanner):
    def __init__(self, wanted: Wanted, damaged: Damaged) -> None:
        super().__init__(wanted, damaged)
        self._types: dict[int, str] = {0: ""}
        self._topics: dict[int, Topic] = {}

    def records(self, stream: BinaryIO, end: float | None) -> Iterator[Record]:
        while stream.tell() < (end or math.inf) and ((head := stream.read(9)) or not end):
            kind, size = struct.unpack("<BQ", head)
            if kind == _MCAP_DATA_END:
                return
            if kind == 0:  # Space that was claimed on the disk, and never written.
                raise EOFError
            if kind == _MCAP_CHUNK and not end:
                after = stream.tell() + size
                _take(stream, 28)
                compression, (length,) = _sized(stream), struct.unpack("<Q", _take(stream, 8))
                yield from self._chunk(stream, length, compression)
                stream.seek(max(after, stream.tell()))
            elif kind == _MCAP_MESSAGE:
                channel, _, time, _ = struct.unpack("<HIQQ", _take(stream, 22))
                yield from self._message(stream, self._topics[channel], time, max(size - 22, 0))
            else:
                self._note(kind, io.BytesIO(_take(stream, size)))

    def _note(self, kind: int, body: BinaryIO) -> None:
        if kind == _MCAP_SCHEMA:
            (schema,) = struct.unpack("<H", body.read(2))
            self._types[schema] = type_name(_sized(body).decode())
        elif kind == _MCAP_CHANNEL:
            channel, schema = struct.unpack("<HH", body.read(4))
            name, encoding = _sized(body).decode(), _sized(body)
            known = self._types[schema] if encoding in (b"cdr", b"ros1") else ""
            self._topics[channel] = Topic(name, known, encoding == b"ros1")


class _Ros1(_Scanner):
    def __init__(self, wanted: Wanted, damaged: Damaged, file_size: int) -> None:
        super().__init__(wanted, damaged)
        self._file_size = file_size
        self._topics: dict[bytes, Topic] = {}

    def records(self, stream: BinaryIO, end: float | None) -> Iterator[Record]:
        while stream.tell() < (end or math.inf) and (head := stream.read(4)):
            fields = _fields(_take(stream, int.from_bytes(head, "little")))
            kind, size = fields[b"op"], int.from_bytes(_take(stream, 4), "little")
            if kind == _ROS1_CHUNK and not end:
                # The size is filled in when the chunk is closed.
                yield from self._chunk(stream, size or self._file_size, fields[b"compression"])
            elif kind == _ROS1_MESSAGE:
                sec, nanosec = struct.unpack("<II", fields[b"time"])
                topic = self._topics[fields[b"conn"]]
                yield from self._message(stream, topic, sec * 10**9 + nanosec, size)
            else:
                self._note(fields, _take(stream, size))

    def _note(self, fields: dict[bytes, bytes], data: bytes) -> None:
        if fields[b"op"] == _ROS1_CONNECTION:
            kind = type_name(_fields(data)[b"type"].decode())
            self._topics[fields[b"conn"]] = Topic(fields[b"topic"].decode(), kind, ros1=True)
        elif (index := fields.get(b"index_pos")) is not None and not self._holds(index):
            self._damaged()

    def _holds(self, place: bytes) -> bool:
        return 0 < int.from_bytes(place, "little") < self._file_size


def _fields(header: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(header), {}
    while stream.tell() < len(header):
        name, _, value = _sized(stream).partition(b"=")
        fields[name] = value
    return fields


def has_journal(path: Path) -> bool:
    """Whether SQLite's last writes are still beside the file, where rosbags doesn't look."""
    journal = path.with_name(f"{path.name}-wal")
    return journal.exists() and journal.stat().st_size > 0


def _rows(path: Path, damaged: Damaged) -> Iterator[Record]:
    address = f"{path.absolute().as_uri()}?{'mode=ro' if has_journal(path) else 'immutable=1'}"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as db:
            # Otherwise a file that is shorter than its header says is refused whole.
            db.execute("PRAGMA writable_schema = ON")
            listed = db.execute("SELECT id, name, type FROM topics")
            topics = {number: Topic(name, kind) for number, name, kind in listed}
            columns = "topic_id, timestamp, data"
            query = f"SELECT id, {columns} FROM messages WHERE id > ? ORDER BY id LIMIT 1"
            last = -1
            # One by one: a cursor reads a row ahead, and would lose the last that is whole.
            while row := db.execute(query, (last,)).fetchone():
                last, topic, time, data = row
                yield Record(topics[topic], time, data)
    except sqlite3.Error:
        damaged()


def unpack(path: Path, to: Path, damaged: Damaged) -> None:
    """As much as there is of a file that rosbag2 compressed whole."""
    with zstd.open(path) as packed, to.open("wb") as plain:
        try:
            while piece := packed.read1(2**20):
                plain.write(piece)
        except (EOFError, zstd.ZstdError):
            damaged()


def unpacked(data: Data) -> Data:
    """A ROS 2 message, which rosbag2 may have compressed by itself."""
    if data[:4] != b"\x28\xb5\x2f\xfd":
        return data
    try:
        return zstd.ZstdDecompressor().decompress(data, _MOST_RECORD_BYTES)
    except zstd.ZstdError as error:
        raise InputError(f"a message is damaged ({error}); copy the bag again") from error
