"""The folders that training reads, and the mix of crops that it draws from them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from carfluent_ros.errors import InputError
from carfluent_ros.io.coco import Street, read_streets
from carfluent_ros.io.labels import ImageLabel, read_labels
from carfluent_ros.learning.car_samples import CarSampler, Sample
from carfluent_ros.learning.checks import check_cars, check_streets
from carfluent_ros.learning.clip_samples import read_clips
from carfluent_ros.learning.graft import Donors, can_host
from carfluent_ros.learning.street_samples import StreetSampler
from carfluent_ros.synth.compose import Example, examples_of
from carfluent_ros.vocabulary import Status

_CROPS_PER_BATCH = 32
_PHOTOS_PER_BATCH = 11
_GRAFTS_PER_BATCH = 8
_EMPTY_PER_BATCH = 1


@dataclass(frozen=True)
class TrainingData:
    streets: list[list[Street]]
    """A list for each folder, as in `photos`."""
    renders: list[Example]
    photos: list[list[Example]]
    clips: list[tuple[Path, list[ImageLabel]]]
    """Each clip's folder and frames."""
    calibration: list[Example]

    @classmethod
    def read(
        cls,
        *,
        streets: Sequence[Path] = (),
        renders: Sequence[Path] = (),
        photos: Sequence[Path] = (),
        clips: Sequence[Path] = (),
        calibration: Sequence[Path] = (),
    ) -> "TrainingData":
        """Refuses wrong labels now, so that none can end a run hours later."""
        rendered = [car for folder in renders for car in _cars(folder)]
        if any(car.mask is None or car.car.azimuth is None for car in rendered):
            raise InputError(
                "--renders takes stills from `carfluent synth`; give photos as --photos"
            )
        scenes = [check_streets(folder, read_streets(folder)) for folder in streets]
        if not all(scenes):
            raise InputError("every --streets folder must hold images")
        filmed = [[car for car in _cars(folder) if car.mask is None] for folder in clips]
        held_out = [car for folder in calibration for car in _cars(folder)]
        if held_out and not _any_open(held_out):
            raise InputError("--calibration has no open panel; give photos of open and shut cars")
        return cls(
            scenes,
            rendered,
            [_cars(folder) for folder in photos] + [cars for cars in filmed if cars],
            [(folder, frames) for folder in clips for frames in read_clips(folder)],
            held_out,
        )

    @property
    def cars(self) -> list[Example]:
        return self.renders + [car for folder in self.photos for car in folder]


def _cars(folder: Path) -> list[Example]:
    if cars := examples_of(folder, check_cars(folder, read_labels(folder))):
        return cars
    raise InputError(f"{folder} has no labelled car; see docs/labels.md")


def _any_open(cars: list[Example]) -> bool:
    return any(part.status is Status.OPEN for each in cars for part in each.car.parts.values())


class CropMix:
    """Renders, photos, grafts of the one onto the other, and crops of no car."""

    def __init__(self, data: TrainingData) -> None:
        if not _any_open(data.cars):
            raise InputError(
                "no car has an open panel, so training would blind the model to doors; "
                "add --renders from `carfluent synth stills`, or label open ones"
            )
        self._data = data
        self.sampler = CarSampler(StreetSampler(data.streets or [_as_streets(data)], []))
        self._donors = Donors(data.renders)
        self._hosts = [list(filter(can_host, each)) for each in data.photos if data.renders]

    def renders(self, count: int, rng: np.random.Generator) -> list[Sample]:
        renders = self._data.renders
        pairs = rng.integers(len(renders), size=(count, 2))
        return [self.sampler.render(renders[car], renders[other], rng) for car, other in pairs]

    def batch(self, rng: np.random.Generator) -> list[Sample]:
        data, sampler = self._data, self.sampler
        photos = _PHOTOS_PER_BATCH if data.renders else _CROPS_PER_BATCH - _EMPTY_PER_BATCH
        samples = [sampler.photo(photo, rng) for photo in _draw(data.photos, photos, rng)]
        hosts = _draw(self._hosts, _GRAFTS_PER_BATCH, rng)
        samples += [sampler.graft(host, self._donors, rng) for host in hosts]
        samples += [sampler.no_car(rng) for _ in range(_EMPTY_PER_BATCH)]
        return samples + (
            self.renders(_CROPS_PER_BATCH - len(samples), rng) if data.renders else []
        )

    def crops(self, count: int, rng: np.random.Generator) -> Iterator[Sample]:
        batches = (self.batch(rng) for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(batches), count)


def _as_streets(data: TrainingData) -> list[Street]:
    """Where there are no streets, the photos themselves are the backdrops."""
    by_path = defaultdict(list)
    for photo in itertools.chain(*data.photos):
        by_path[photo.path].append(photo.car.box)
    if not by_path:
        raise InputError("renders need something to stand in front of; add --streets")
    return [
        Street(path, np.array(cars, np.float32), np.zeros(len(cars), np.int64))
        for path, cars in by_path.items()
    ]


def _draw(folders: list[list[Example]], count: int, rng: np.random.Generator) -> list[Example]:
    """A large folder is drawn from more often than a small one, but not much."""
    weights = np.array([len(folder) for folder in folders]) ** 0.3
    if not weights.any():
        return []
    chosen = [
        folders[index] for index in rng.choice(len(folders), count, p=weights / weights.sum())
    ]
    return [folder[rng.integers(len(folder))] for folder in chosen]
