"""A bag's topics, and its records in order, from one file after another."""

import contextlib
import itertools
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml
from rosbags import rosbag1, rosbag2

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags import scanning
from carfluent_ros.io.bags.files import METADATA, bag_files
from carfluent_ros.io.bags.records import Record, Topic

_BULKY_BYTES, _OVERLAP_NS = 2 * 10**6, 10**8


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self.files = path, bag_files(path)
        self.notes: list[str] = []
        """What the user should be told. Reading may add to it."""
        self.counts = self._listed() or self._counted()
        """Of each topic that has any messages."""

    def topics_of(self, *types: str) -> list[Topic]:
        return [topic for topic in self.counts if topic.type in types]

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        for file in self.files:
            with self._unreadable_noted(file), self._plain(file) as plain:
                yield from self._records(file, plain, topics)

    def _listed(self) -> Counter[Topic] | None:
        """By the metadata, if that is of these very files. It saves opening each twice."""
        try:
            about = yaml.safe_load((self.path / METADATA).read_bytes())[
                "rosbag2_bagfile_information"
            ]
            named = {Path(each).name for each in about["relative_file_paths"]}
            counts: Counter[Topic] = Counter()
            for each in about["topics_with_message_count"]:
                topic = Topic(each["topic_metadata"]["name"], each["topic_metadata"]["type"])
                counts[topic] += each["message_count"]
        except (OSError, yaml.YAMLError, LookupError, TypeError):
            return None
        present = {each.name for each in self.files}
        if missing := named - present - {f"{each}.zstd" for each in present}:
            self._note(f"{self.path} lacks its file {min(missing)}; reading the rest")
        return +counts if named == present else None

    def _counted(self) -> Counter[Topic]:
        counts: Counter[Topic] = Counter()
        for file in self.files:
            with (
                self._unreadable_noted(file),
                self._plain(file) as plain,
                _indexed(plain) as reader,
            ):
                if reader is None:
                    counts.update(each.topic for each in self._scan(file, plain, lambda _: True))
                for each in reader.connections if reader else ():
                    counts[_topic(each)] += each.msgcount
        return +counts

    def _records(self, file: Path, plain: Path, topics: Collection[Topic]) -> Iterator[Record]:
        done = -1
        with _indexed(plain) as reader:
            if reader is not None and not _is_quicker_to_scan(reader, topics):
                wanted = {each.id: _topic(each) for each in reader.connections}
                chosen = [each for each in reader.connections if wanted[each.id] in topics]
                # A damaged chunk raises whatever its decompressor does. The rest may be whole.
                with contextlib.suppress(Exception):
                    for each, time, data in reader.messages(chosen) if chosen else ():
                        done = time
                        yield Record(wanted[each.id], time, data)
                    return
                self._damaged(file)
        rest = self._scan(file, plain, topics.__contains__)
        yield from itertools.dropwhile(lambda each: each.time <= done, rest)

    def _scan(self, file: Path, plain: Path, wanted: scanning.Wanted) -> Iterator[Record]:
        return scanning.scan(plain, wanted, lambda: self._damaged(file))

    @contextlib.contextmanager
    def _plain(self, file: Path) -> Iterator[Path]:
        if file.suffix.lower() != ".zstd":
            yield file
            return
        with tempfile.TemporaryDirectory(prefix="carfluent-") as folder:
            scanning.unpack(file, Path(folder, file.stem), lambda: self._damaged(file))
            yield Path(folder, file.stem)

    @contextlib.contextmanager
    def _unreadable_noted(self, file: Path) -> Iterator[None]:
        """One piece of several may be empty, as the last is just after a split."""
        try:
            yield
        except (PermissionError, FileNotFoundError) as error:
            raise InputError(f"can't read {file}: {error.strerror}; check the path") from error
        except InputError:
            if len(self.files) == 1:
                raise
            self._damaged(file)

    def _damaged(self, file: Path) -> None:
        self._note(f"{file} is cut short or damaged; reading all that is whole in it")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@contextlib.contextmanager
def _indexed(path: Path) -> Iterator[Any]:
    """An open reader of rosbags, or None if it can't read the file."""
    try:
        reader: Any = (
            rosbag2.Reader(path) if path.suffix in (".mcap", ".db3") else rosbag1.Reader(path)
        )
        reader.open()
    except Exception:  # noqa: BLE001 (besides its own errors, it raises whatever damage leads to)
        yield None
        return
    with contextlib.closing(reader):
        yield None if scanning.has_journal(path) else reader


def _is_quicker_to_scan(reader: Any, topics: Collection[Topic]) -> bool:
    """With much to copy for each image, if the file is in the order of time and needs no index."""
    wanted = (each for each in reader.connections if _topic(each) in topics)
    images = sum(each.msgcount for each in wanted if each.msgtype.endswith("Image"))
    if not images or reader.path.stat().st_size < _BULKY_BYTES * images:
        return False
    if isinstance(reader, rosbag1.Reader):
        chunks = sorted((each.pos, each.start_time, each.end_time) for each in reader.chunk_infos)
    else:
        chunks = sorted(
            (each.chunk_start_offset, each.message_start_time, each.message_end_time)
            for each in getattr(reader.storage, "chunks", ())
        )
    return bool(chunks) and all(a[2] - b[1] < _OVERLAP_NS for a, b in itertools.pairwise(chunks))


def _topic(connection: Any) -> Topic:
    return Topic(connection.topic, connection.msgtype, isinstance(connection.owner, rosbag1.Reader))
