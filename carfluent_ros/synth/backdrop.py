"""The street of a drive, cast column by column: a painted ground between walls of real photos.

It costs a hundredth of a rendered street, and moves as a real one does.
"""

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image, Indices
from carfluent_ros.synth.traffic import LANE_M, Camera, Drive, Way, forward

_MAP_PX_M, _MAP_MARGIN_M = 10, 45
_TILE = (512, 192)
_ABOVE_TRAFFIC = 0.42
"""The share of a street photo, from its top, that has few vehicles."""
_WALL_M, _SKYLINE_M = 18, 400


class Backdrop:
    def __init__(self, drive: Drive, photos: list[Image], rng: np.random.Generator) -> None:
        self._road = drive.road
        tops = [photo[: round(_ABOVE_TRAFFIC * len(photo)) + 1] for photo in photos]
        self._fronts = np.hstack(
            [cv2.resize(top, _TILE, interpolation=cv2.INTER_AREA) for top in tops]
        )
        self._sky = np.median(self._fronts[:20], axis=(0, 1)).astype(np.uint8)
        places = np.vstack([drive.own.places, drive.other.places])
        self._origin = places.min(axis=0) - _MAP_MARGIN_M
        self._along = np.arange(-20, np.hypot(*places.T).max() + 160, 0.5)
        self._ground = self._paint(np.ptp(places, axis=0) + 2 * _MAP_MARGIN_M, rng)
        self._walls = self._build(places, rng)
        self._looks = rng.uniform((0, 5), (self._fronts.shape[1], 14), (len(self._walls), 2))
        """Each wall's first column in `_fronts`, and its height."""
        self._looks[-24:, 1] *= 5

    def _line(self, across: float) -> Floats:
        straight = np.column_stack([np.full(len(self._along), across), self._along])
        return self._road.lay(Way(straight, np.zeros(len(straight)))).places

    def _paint(self, extent: Floats, rng: np.random.Generator) -> Image:
        width, height = (extent * _MAP_PX_M).astype(int).tolist()
        grain = rng.normal(rng.uniform(60, 140), rng.uniform(2, 9), (height // 6, width // 6))
        ground = cv2.cvtColor(
            cv2.resize(cv2.convertScaleAbs(grain), (width, height)), cv2.COLOR_GRAY2BGR
        )
        for lane in np.arange(-2.5, 3).tolist():
            line = ((self._line(lane * LANE_M) - self._origin) * _MAP_PX_M * 8).astype(np.int32)
            dashes = [line[first : first + 7] for first in range(0, len(line), 18)]
            pieces = [line] if abs(lane) > 2 else dashes
            cv2.polylines(ground, pieces, False, (225, 225, 225), 1, cv2.LINE_AA, shift=3)
        return ground

    def _build(self, driven: Floats, rng: np.random.Generator) -> Floats:
        """Walls (n, 2, 2) beside the road, where no car drives, and then 24 on the skyline."""
        corners = [self._line(side * rng.uniform(9, 16))[:: 2 * _WALL_M] for side in (-1, 1)]
        walls = np.vstack([np.stack([each[:-1], each[1:]], axis=1) for each in corners])
        gaps = np.linalg.norm(walls.mean(axis=1)[:, None] - driven, axis=-1).min(axis=1)
        side_streets = np.linalg.norm(walls.mean(axis=1) - driven[-1], axis=-1) < 25
        leaves_road = np.linalg.norm(self._line(0) - driven[-1], axis=-1).min() > 8.5
        kept = (gaps > 5) & ~(side_streets & leaves_road) & (rng.random(len(walls)) < 0.85)
        ring = driven[0] + _SKYLINE_M * forward(np.linspace(0, 2 * np.pi, 25))
        return np.vstack([walls[kept], np.stack([ring[:-1], ring[1:]], axis=1)])

    def draw(self, camera: Camera, frame: int) -> Image:
        """At half the camera's resolution, and enlarged."""
        (width, height), heading = camera.size, camera.way.headings[frame]
        columns = (np.arange(0, width, 2) + 1 - camera.centres[frame, 0]) / camera.focal
        rows = (np.arange(0, height, 2) + 1 - camera.centres[frame, 1]) / camera.focal
        rays = forward(heading) + columns[:, None] * forward(heading - np.pi / 2)
        eye = camera.way.places[frame]
        depths = camera.height / np.maximum(rows, 1e-3)
        spots = (eye - self._origin + depths[:, None, None] * rays) * _MAP_PX_M
        image = _sample(self._ground, spots[..., 0], spots[..., 1], cv2.BORDER_REPLICATE)
        image[rows <= 0] = self._sky
        wall, depth, share = self._cast(eye, rays)
        first, tall = self._looks[wall].T
        down = 1 - (camera.height - rows[:, None] * depth) / tall
        across = np.broadcast_to(first + share * _TILE[0], down.shape)
        fronts = _sample(self._fronts, across, down * (_TILE[1] - 1), cv2.BORDER_WRAP)
        cv2.copyTo(fronts, ((down >= 0) & (down <= 1)).astype(np.uint8), image)
        return cv2.resize(image, camera.size)

    def _cast(self, eye: Floats, rays: Floats) -> tuple[Indices, Floats, Floats]:
        """For each ray: the nearest wall, its depth, and how far along it is hit."""
        (x, y), (dx, dy) = (self._walls[:, 0] - eye).T, np.diff(self._walls, axis=1)[:, 0].T
        crossing = rays[:, :1] * dy - rays[:, 1:] * dx + 1e-9
        depth, share = (x * dy - y * dx) / crossing, (x * rays[:, 1:] - y * rays[:, :1]) / crossing
        depth[(depth < 0.5) | (share < 0) | (share > 1)] = 10 * _SKYLINE_M
        wall, ray = depth.argmin(axis=1), np.arange(len(rays))
        return wall, depth[ray, wall], np.clip(share[ray, wall], 0, 1)


def _sample(texture: Image, x: Floats, y: Floats, border: int) -> Image:
    maps = (np.clip(each, -1, 30_000).astype(np.float32) for each in (x, y))
    return cv2.remap(texture, next(maps), next(maps), cv2.INTER_LINEAR, borderMode=border)
