"""Lighting the lamps of a real vehicle's patches. Light adds up as the square of its level."""

import cv2
import numpy as np

from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.imaging.patches import PATCH_MARGIN, PATCH_PX
from carfluent_ros.ops import boxes
from carfluent_ros.synth.compose import log_uniform
from carfluent_ros.synth.lamp_script import SEGMENTS, Light

_AXIS = ((np.arange(PATCH_PX) + 0.5) / PATCH_PX * (1 + 2 * PATCH_MARGIN) - PATCH_MARGIN).astype(
    np.float32
)
"""Each pixel's place, as a fraction of the box."""
_PIXEL = float(_AXIS[1] - _AXIS[0])
_SUNNY = 85
_LIGHTS = max(Light) + 1
_AMBERS, _STOPS = np.s_[: Light.NEIGHBOUR + 1], np.s_[Light.STOP_LEFT : Light.CENTRE_STOP + 1]


def _blob(middle: Floats, half: Floats, power: int = 4) -> Floats:
    x, y = np.exp(
        -np.minimum(
            ((_AXIS - middle[:, None]) / np.maximum(half, 0.6 * _PIXEL)[:, None]) ** power, 30
        )
    )
    return np.outer(y, x).astype(np.float32)


def _plainness(base: Floats, layer: Floats) -> float:
    brightest = np.unravel_index(layer[..., 2].argmax(), layer.shape[:2])
    return float(
        255
        * (
            np.sqrt(np.minimum(base[brightest] + layer[brightest], 1))
            - np.sqrt(np.minimum(base[brightest], 1))
        ).max()
    )


class Painter:
    """One vehicle's lights, as one camera would see them.

    `lamps` (4, 4) holds its head and tail lamps, left before right, as fractions of its box.
    """

    def __init__(
        self, patch: Image, lamps: Floats, seen: Mask, rng: np.random.Generator, *, dusk: bool
    ) -> None:
        """With `dusk`, daylight is taken away."""
        self._rng = rng
        self._gain = log_uniform(rng, 0.04, 0.35) if dusk else log_uniform(rng, 0.4, 1.9)
        if not dusk and patch.mean() > _SUNNY and rng.random() < 0.15:  # Overexposed.
            self._gain = rng.uniform(2, 5)
        base = (patch / np.float32(255)) ** 2 * np.float32(self._gain)
        self.cores = np.zeros((_LIGHTS, PATCH_PX, PATCH_PX), np.float32)
        """Where each light's own surface is, without its glow."""
        self._lay_out(lamps, seen, patch)
        self.layers = self._shine(base)
        """(lights, h, w, 3): what each adds at its fullest."""
        saturation = rng.uniform(0.55, 1.35)
        self._tint = (saturation * np.eye(3) + (1 - saturation) / 3) * rng.uniform(
            0.88, 1.12, (3, 1)
        )
        self._blur, self._noise = rng.choice([0, rng.uniform(0.4, 1.1)]), rng.uniform(0, 3)

    def _lay_out(self, lamps: Floats, seen: Mask, patch: Image) -> None:
        rng, cores = self._rng, self.cores
        red = patch[..., 2].astype(np.float32)
        redness = np.clip((red - patch[..., 1]) / (red + 25) * 3, 0.02, 1)
        amber, stop = (rng.uniform((-0.6, -0.9, 0.2, 0.2), (1.3, 0.9, 0.9, 1.1)) for _ in range(2))
        amber[1] += rng.choice([0, rng.uniform(1, 3)], p=(0.85, 0.15))  # Down in the bumper.
        stop[:2] *= 0.6
        follows_lens, sliver = rng.random() < 0.6, rng.choice([0, 1], p=(0.7, 0.3))
        for lamp in np.flatnonzero(seen).tolist():
            side, middle = lamp % 2, boxes.get_centres(lamps[lamp])
            half = np.clip(boxes.get_sizes(lamps[lamp]) / 2, 0.025, (0.14, 0.11))
            outward = np.array([1 if (lamp == 0 or lamp == 3) else -1, 1])
            own = np.clip(middle + amber[:2] * outward * half, 0.01, 0.99)
            for segment in range(SEGMENTS):
                along = (segment - 1) * outward[0] * amber[2] * half[0] * 0.66
                size = amber[2:] * half * (0.45, 1)
                cores[SEGMENTS * side + segment] += 0.7 * _blob(own + np.array([along, 0]), size)
            if lamp >= 2:
                lens = _blob(middle, 1.2 * half) * redness
                lens /= lens.max()
                spot = _blob(middle + stop[:2] * outward * half, stop[2:] * half)
                cores[Light.STOP_LEFT + side] = (
                    lens * (spot if sliver else 1) if follows_lens else spot
                )
                cores[Light.TAIL] += lens if follows_lens else _blob(middle, half * (0.9, 0.6))
                cores[Light.DIMMING] += _blob(middle, 1.8 * half)
        if seen[2:].all():
            (x1, y1), (x2, y2) = boxes.get_centres(lamps[2:])
            top = rng.choice(
                [rng.uniform(0.03, 0.12), max(min(y1, y2) - rng.uniform(0.1, 0.24), 0.05)]
            )
            size = np.array([abs(x2 - x1) * rng.uniform(0.05, 0.22), rng.uniform(0, 0.02)])
            cores[Light.CENTRE_STOP] = _blob(np.array([(x1 + x2) / 2, top]), size) * rng.uniform(
                0.3, 1
            )
        beside = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.6, 0.72)
        cores[Light.NEIGHBOUR] = _blob(
            np.array([beside, rng.uniform(0.2, 0.8)]), rng.uniform(0.02, 0.05, 2)
        )
        cores[Light.GLINT] = _blob(rng.uniform(0, (1, 0.8)), rng.uniform(0.01, 0.07, 2), 2)

    def _shine(self, base: Floats) -> Floats:
        rng, colours = self._rng, np.zeros((_LIGHTS, 3), np.float32)
        ambient = float(np.clip(base.mean(), 0.005, 0.25))
        self.dark = dark = ambient < 0.07
        red = np.array([log_uniform(rng, 0.01, 0.16), log_uniform(rng, 0.02, 0.17), 1])
        amber = np.array([log_uniform(rng, 0.005, 0.15), rng.uniform(0.22, 0.6), 1])
        stop = log_uniform(rng, 0.07 + 2.5 * ambient, 10 if dark else 4)
        colours[_AMBERS] = amber * log_uniform(rng, 0.03 + 1.8 * ambient, 9 if dark else 3)
        colours[_STOPS], colours[Light.TAIL] = red * stop, red * stop * rng.uniform(0.08, 0.35)
        colours[Light.GLINT] = np.array(
            [rng.uniform(0.65, 1), rng.uniform(0.9, 1), 1]
        ) * log_uniform(rng, 0.3, 6)
        stacked = np.ascontiguousarray(self.cores.transpose(1, 2, 0))
        reach = int(rng.integers(1, 7 if dark else 3)) * 2 + 1
        glow = cv2.blur(cv2.blur(stacked, (reach, reach)), (reach, reach)).transpose(2, 0, 1)
        glow = glow * np.float32(log_uniform(rng, 0.1, 3 if dark else 0.7))
        halos = colours * (colours / (colours[:, 2:] + 1e-6)) ** rng.uniform(
            0, 0.6
        )  # More saturated.
        shapes, hues = np.stack([self.cores, glow], axis=-1), np.stack([colours, halos], axis=1)
        layers = (shapes.reshape(_LIGHTS, -1, 2) @ hues.astype(np.float32)).reshape(
            _LIGHTS, *base.shape
        )
        self.plainness = np.array(
            [
                _plainness(base, layers[light])
                for light in (
                    Light.AMBER_LEFT + 1,
                    Light.AMBER_RIGHT + 1,
                    Light.STOP_LEFT,
                    Light.STOP_RIGHT,
                    Light.CENTRE_STOP,
                )
            ]
        )
        """In levels, how much the two ambers and the three stop lamps stand out when lit."""
        excess = np.maximum(base[..., 2:] - base[..., :1], 0) / (base[..., 2:] + 1e-3)
        layers[Light.DIMMING] = (
            -0.85 * base * np.sqrt(excess) * np.minimum(self.cores[Light.DIMMING], 1)[..., None]
        )
        lit = _blob(rng.uniform((0, 0.3), 1), rng.uniform(0.25, 1, 2), 2)[..., None]
        layers[Light.REFLECTION] = lit * (base + 0.01) * amber * log_uniform(rng, 0.2, 2.5)
        return np.asarray(layers)

    def paint(self, patches: Image, levels: Floats, times: Floats, *, shake: float) -> Image:
        """`patches` (n, h, w, 3) lit by `levels` (n, lights), and moved by about `shake` pixels."""
        rng = self._rng
        light = np.square(patches * np.float32(1 / 255))
        light *= self._daylight(times)
        light += (levels @ self.layers.reshape(_LIGHTS, -1)).reshape(light.shape)
        # A sensor bleeds its overfull red into the other two.
        light[..., :2] += 0.02 * np.maximum(light[..., 2:] - 1, 0)
        frames = []
        for each in np.sqrt(np.clip(light, 0, 1, out=light), out=light):
            frame = cv2.transform(cv2.convertScaleAbs(each, alpha=255), self._tint)
            move = np.eye(2, 3) + rng.normal(0, shake, (2, 3)) * (0.012, 0.006, 0.8)
            move[:, 2] -= (move[:, :2] - np.eye(2)).sum(axis=1) * PATCH_PX / 2
            frame = (
                cv2.warpAffine(frame, move, (PATCH_PX, PATCH_PX), borderMode=cv2.BORDER_REPLICATE)
                if shake
                else frame
            )
            frames.append(cv2.GaussianBlur(frame, (3, 3), self._blur) if self._blur else frame)
        noise = rng.integers(0, round(2 * self._noise) + 1, patches.shape, np.uint8)
        return np.asarray(np.minimum(frames, 255 - noise) + noise)

    def _daylight(self, times: Floats) -> Floats:
        """(n, h, w, 1): exposure that hunts, the shadows of trees, and a wiper."""
        rng, gain = self._rng, np.full((len(times), PATCH_PX, PATCH_PX), self._gain, np.float32)
        time, (x, y) = times[:, None, None], np.meshgrid(_AXIS, _AXIS, sparse=True)
        if rng.random() < 0.1:
            gain *= np.exp(rng.uniform(0.2, 0.7) * np.tanh(3 * np.sin(time * rng.uniform(3, 13))))
        if rng.random() < 0.12:
            across = np.sin(rng.uniform(0, 7) * x + rng.uniform(0, 7))
            sweep = np.sin(rng.uniform(0, 8) * y + rng.uniform(4, 25) * time + 2 * across)
            gain *= np.exp(rng.uniform(0.3, 0.9) * np.clip(2 * sweep, -1, 1))
        if rng.random() < 0.04:
            blade = (
                rng.uniform(1, 4) * np.sin(rng.uniform(3, 7) * time) + 0.5 + rng.normal(0, 0.3) * y
            )
            gain *= np.clip(np.abs(x - blade) * rng.uniform(3, 12) - 0.8, 0.03, 1)
        return gain[..., None]
