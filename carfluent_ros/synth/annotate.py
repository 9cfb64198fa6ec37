"""Exact labels for a rendered car, from its geometry and its mask."""

import math

import numpy as np
from numpy.typing import NDArray

from carfluent_ros.io.labels import CarLabel, LabelBox, PartLabel
from carfluent_ros.synth.mask import part_pixels
from carfluent_ros.synth.rig import LAMP_MESHES, Pose, Rig
from carfluent_ros.synth.studio import Studio
from carfluent_ros.vocabulary import DOORS, PARTS, Part, Status, get_part_status, get_view

# A shut door is edge-on from ahead or behind, yet plainly shut: opening it would show. That
# holds until the camera is this far round towards the other flank.
_EDGE_ON_DEG = 14
# Shares of the car's box that a part must fill to count as seen.
_SEEN_PANEL, _SEEN_OPEN_PANEL, _SEEN_LAMP = 0.008, 0.014, 0.0012
# A panel that has gone less of its way than this is neither open nor shut to a camera.
_AJAR = 0.2
# From the side, a door must go farther before it shows.
_AJAR_FROM_THE_SIDE, _SIDE_ON_DEG = 0.33, 40


def _bounds(points: NDArray[np.float64]) -> LabelBox:
    (x1, y1), (x2, y2) = points.min(axis=0), points.max(axis=0)
    return round(x1, 1), round(y1, 1), round(x2 + 1, 1), round(y2 + 1, 1)


def annotate(rig: Rig, pose: Pose, studio: Studio, mask: NDArray[np.uint8]) -> CarLabel:
    """Label the one car that `mask` shows. Its box is that of its body with all panels shut."""
    body = rig.shut_points()
    box = _bounds(studio.project(body))
    area = (box[2] - box[0]) * (box[3] - box[1])
    eye = np.linalg.solve(np.array(rig.root.matrix_world), [*studio.eye, 1])
    azimuth = math.degrees(math.atan2(-eye[0], eye[1])) % 360
    parts = {part: _part_label(part, rig, pose, studio, mask, area, azimuth) for part in PARTS}
    (x1, y1, _), (x2, y2, _) = body.min(axis=0), body.max(axis=0)
    ground = np.array([(x1, y1, 0), (x2, y1, 0), (x2, y2, 0), (x1, y2, 0)])
    return CarLabel(
        box=box,
        view=get_view(azimuth),
        type=rig.type,
        azimuth=round(azimuth, 1),
        distance=round(float(np.linalg.norm(studio.eye[:2] - body.mean(axis=0)[:2])), 1),
        parts={part: label for part, label in parts.items() if label is not None},
        footprint=studio.project(ground).round(1).tolist(),
    )


def _part_label(
    part: Part,
    rig: Rig,
    pose: Pose,
    studio: Studio,
    mask: NDArray[np.uint8],
    car_area: float,
    azimuth: float,
) -> PartLabel | None:
    lamps = {lamp: label in pose.lit for label, lamp in LAMP_MESHES.items()}
    opened = pose.opened.get(part, 0.0)
    towards = math.sin(math.radians(azimuth)) * (1 if part.endswith("left") else -1)
    side_on = part in DOORS and abs(towards) > math.sin(math.radians(_SIDE_ON_DEG))
    ajar = 0 < opened < (_AJAR_FROM_THE_SIDE if side_on else _AJAR)
    if part not in lamps and (part not in rig.panels or ajar):
        return None
    sliding = rig.slides(part, pose.mechanism)
    if (
        part in DOORS
        and (sliding or not opened)
        and towards < -math.sin(math.radians(_EDGE_ON_DEG))
    ):
        return PartLabel(status=Status.OCCLUDED)
    if part in DOORS and not opened:
        return PartLabel(status=Status.CLOSED, box=_bounds(studio.project(rig.shut_points(part))))
    pixels = np.argwhere(part_pixels(mask, part))[:, ::-1].astype(np.float64)
    needed = _SEEN_LAMP if part in lamps else _SEEN_OPEN_PANEL if opened else _SEEN_PANEL
    if len(pixels) < needed * car_area:
        return PartLabel(status=Status.OCCLUDED)
    if sliding:  # It lies flat on the flank: the doorway is what shows that it is open.
        pixels = np.concatenate([pixels, studio.project(rig.shut_points(part))])
    return PartLabel(
        status=get_part_status(part, active=lamps.get(part, opened > 0)), box=_bounds(pixels)
    )
