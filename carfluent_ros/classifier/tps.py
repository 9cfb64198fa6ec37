"""The temporal part status (TPS) feature of two consecutive parses of a car."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from carfluent_ros.aog.crop import GRID_SIZE, get_crop_window
from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.imaging.patches import PATCH_MARGIN, PATCH_PX
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import TrackObservation
from carfluent_ros.vocabulary import ACTIVE, LAMPS, OCCLUDED, PARTS

TPS_LENGTH = len(PARTS) * (3 + 9 + 2) + len(LAMPS)


class PartSample(NamedTuple):
    """The values of one parse that the feature needs."""

    stamp: float
    statuses: Indices
    """(P,): `INACTIVE`, `ACTIVE` or `OCCLUDED`."""
    positions: Floats
    """(P, 2) in pixels, from the focus of expansion."""
    height: float
    """Of the car's box, in pixels."""
    yaw_flow: float
    """In pixels per second."""
    intensities: Floats
    """(4,): the mean grey level of each lamp over that of the whole patch."""

    @classmethod
    def from_parse(cls, observation: TrackObservation, parse: Mapping[str, Floats]) -> "PartSample":
        statuses = parse["part_probabilities"].argmax(axis=1)
        cell_boxes = parse["status_boxes"][np.arange(len(PARTS)), (statuses == ACTIVE).astype(int)]
        window = get_crop_window(observation.box)
        centres = boxes.get_centres(boxes.denormalize(cell_boxes / (GRID_SIZE * 2), window))
        image_size = np.array(observation.image_size)
        yaw_flow, focus_x, focus_y = observation.ego_motion[:3] * image_size[0]
        positions = centres - image_size / 2 - (focus_x, focus_y)

        corners = (observation.lamp_boxes + PATCH_MARGIN) / (1 + 2 * PATCH_MARGIN) * PATCH_PX
        grey = cv2.cvtColor(observation.patch, cv2.COLOR_BGR2GRAY)
        lamp_levels = [
            grey[y1 : max(y1, y2) + 1, x1 : max(x1, x2) + 1].mean()
            for x1, y1, x2, y2 in np.clip(corners, 0, PATCH_PX - 1).astype(int)
        ]
        intensities = np.array(lamp_levels) / (grey.mean() + 1)
        height = observation.box[3] - observation.box[1]
        return cls(observation.stamp, statuses, positions, height, yaw_flow, intensities)


def compute_tps(previous: PartSample, current: PartSample) -> Floats:
    """Return each part's status, transition and velocity, then each lamp's change of intensity.

    Velocities are in car heights per second, less the effect of the camera's yaw and approach.
    """
    one_hot = np.eye(3)
    statuses = one_hot[current.statuses]
    transitions = one_hot[previous.statuses][:, :, None] * statuses[:, None]
    displacements = current.positions / current.height - previous.positions / previous.height
    velocities = displacements / (current.stamp - previous.stamp)
    velocities -= (current.yaw_flow / current.height, 0)
    visible = (previous.statuses != OCCLUDED) & (current.statuses != OCCLUDED)
    intensity_changes = (current.intensities - previous.intensities) * visible[-len(LAMPS) :]
    blocks = statuses, transitions, np.tanh(velocities / 2) * visible[:, None], intensity_changes
    return np.concatenate([block.ravel() for block in blocks])
