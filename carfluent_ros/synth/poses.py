"""Random cameras, panels and lamps for a car at the origin."""

import math

import numpy as np

from carfluent_ros.synth.materials import Colour
from carfluent_ros.synth.rig import Mechanism, Pose, Rig
from carfluent_ros.vocabulary import DOORS, CarType, Part

_OPEN_CHANCE = {Part.HOOD: 0.17, Part.TRUNK: 0.22}
_OPEN_CHANCE |= dict.fromkeys(DOORS[:2], 0.4) | dict.fromkeys(DOORS[2:], 0.33)
_SLIDING_CHANCE = {CarType.VAN: 1.0, CarType.SEDAN: 0.03}
_AMBER = (5.0, 1.2, 0.03)


def random_eye(rng: np.random.Generator) -> tuple[float, float, float]:
    """A camera on the road past a parked car, high at the roadside, or anywhere around."""
    height = rng.uniform(0.8, 2.1)
    if rng.random() < 0.36:
        behind = rng.choice([1, 1, 1, -1]) * math.exp(rng.uniform(math.log(7), math.log(45)))
        return rng.choice([-1, 1]) * rng.uniform(0.5, 5), -behind, height
    azimuth = rng.uniform(0, math.tau)
    distance = math.exp(rng.uniform(math.log(3.3), math.log(22)))
    if rng.random() < 0.17:
        height = distance * rng.uniform(0.15, 0.5)
    return -distance * math.sin(azimuth), distance * math.cos(azimuth), height


def random_pose(rig: Rig, rng: np.random.Generator, *, night: bool) -> Pose:
    mechanism = Mechanism.UPWARD if rng.random() < 0.08 else Mechanism.HINGED
    chances = _OPEN_CHANCE
    if DOORS[2] in rig.panels and rng.random() < _SLIDING_CHANCE.get(rig.type, 0.3):
        mechanism = Mechanism.SLIDING
        chances = chances | dict.fromkeys(DOORS[:2], 0.15) | dict.fromkeys(DOORS[2:], 0.6)
    all_shut = rng.random() < 0.2
    opened = {
        part: random_travel(rng, sliding=mechanism is Mechanism.SLIDING and part in DOORS[2:])
        for part in rig.panels
        if not all_shut and rng.random() < chances[part]
    }
    return Pose(opened, _random_lamps(rng, night=night), mechanism)


def random_travel(rng: np.random.Generator, *, sliding: bool) -> float:
    """From ajar to a little past the hinge's stop."""
    if sliding:
        return rng.uniform(0.5, 1.1)
    return rng.uniform(0.2, 0.45) if rng.random() < 0.2 else rng.uniform(0.45, 1.2)


def _random_lamps(rng: np.random.Generator, *, night: bool) -> dict[str, Colour]:
    lit: dict[str, Colour] = {}
    if rng.random() < (0.85 if night else 0.25):
        power = rng.uniform(2, 10)
        lit |= dict.fromkeys(
            ("headlight_l", "headlight_r"), (power, power, power * rng.uniform(0.6, 1.2))
        )
    if rng.random() < (0.85 if night else 0.3):
        power = rng.uniform(1, 7)
        red = (power, power * rng.uniform(0.01, 0.06), power * rng.uniform(0.005, 0.03))
        lit |= dict.fromkeys(("taillight_l", "taillight_r"), red)
        if rng.random() < 0.5:
            lit["brakelight_c"] = red
    for side in "lr":
        if rng.random() < 0.12:
            lit |= dict.fromkeys((f"indicator_f{side}", f"indicator_r{side}"), _AMBER)
            if rng.random() < 0.5:  # A bright indicator floods its whole lamp.
                lit[f"taillight_{side}"] = _AMBER
    return lit
