"""Scenes from a bag of our own messages, on the clock of the labels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.bag import Bag
from carfluent_ros.io.bags.files import bag_files
from carfluent_ros.io.bags.results import recorded_scenes
from carfluent_ros.scene import Scene

_DAY_S = 86_400


@dataclass(frozen=True)
class Recorded:
    path: Path
    """One bag, or a folder with one under the name of each clip."""
    topic: str = ""
    notes: list[str] = field(default_factory=list)
    _taken: dict[Path, str] = field(default_factory=dict)

    def check(self, clips: int) -> None:
        if not self.path.exists():
            raise InputError(f"{self.path} does not exist; give a bag of our messages")
        if bag_files(self.path) and clips > 1:
            raise InputError(
                f"the labels are of {clips} clips, and {self.path} is one bag; "
                "give a folder with a bag for each"
            )

    def scenes(
        self, clip: str, origin: float | None, lasting: float
    ) -> Iterator[tuple[Scene, float]]:
        """Each with the stamp that labels `lasting` so many seconds call 0.

        That is `origin`, unless there is none or the bag is on another clock: then its first.
        """
        bag, last = Bag(self._bag_of(clip)), None
        for scene in recorded_scenes(bag, self.topic):
            if last is None and (origin is None or not -_DAY_S < scene.stamp - origin <= lasting):
                origin = scene.stamp
                self.notes.append(f"the labels of {clip} are timed from {bag.path}'s first message")
            if last is not None and scene.stamp < last:
                raise InputError(f"the stamps of {bag.path} go back; record one pass of the clip")
            last = scene.stamp
            yield scene, origin or 0.0
        self.notes.extend(bag.notes)

    def _bag_of(self, clip: str) -> Path:
        path = Path(*(each for each in Path(clip).parts if each not in ("..", "/")))
        names = (path.with_suffix(""), path.stem, path.name) if path.name else ()
        places = (self.path / f"{name}{suffix}" for name in names for suffix in ("", ".mcap"))
        for place in (self.path, *places):
            if place.exists() and bag_files(place):
                if (other := self._taken.setdefault(place, clip)) != clip:
                    raise InputError(
                        f"{place} fits both {other} and {clip}; lay the bags out as the clips are"
                    )
                return place
        raise InputError(f"{self.path} is no bag, and has none named {path.stem}; check the path")
