"""From the probabilities of each part to its reported status and box."""

import torch
from torch import Tensor

from carfluent_ros.aog.crop import GRID_SIZE
from carfluent_ros.learning.models.hysteresis import select_most_probable
from carfluent_ros.vocabulary import (
    ACTIVE,
    HOOD_AND_TRUNK,
    LAMPS,
    PARTS,
    Status,
    get_part_status,
)

VIDEO_STATUS_THRESHOLD = 0.7
PHOTO_STATUS_THRESHOLD = 0.4
PHOTO_HOOD_TRUNK_OPEN_THRESHOLD = 1 / 3
"""Few closed hoods and trunks reach this, and many open ones on the far side stay below 0.5."""

_UNREACHABLE = 2.0
_STATUSES = tuple(Status)
_STATUS_INDICES = torch.tensor(
    [
        [
            _STATUSES.index(get_part_status(part, active=False)),
            _STATUSES.index(get_part_status(part, active=True)),
            _STATUSES.index(Status.OCCLUDED),
        ]
        for part in PARTS
    ]
).float()
_OPEN_INDEX = float(_STATUSES.index(Status.OPEN))
_PHOTO_OPEN_THRESHOLDS = torch.tensor(
    [PHOTO_HOOD_TRUNK_OPEN_THRESHOLD if part in HOOD_AND_TRUNK else _UNREACHABLE for part in PARTS]
)
_PAD_WITH_LAMPS = torch.eye(len(PARTS) - len(LAMPS), len(PARTS))
_GRID_BOX = torch.tensor(GRID_SIZE * 2).float()


def get_open_hood_trunk_mask(part_probabilities: Tensor, is_photo: Tensor) -> Tensor:
    """Return the mask (N, P) of a photo's hood and trunk that are open even if not most probable.

    Args:
        part_probabilities: (N, P, 3).
        is_photo: (N, 1) mask.
    """
    open_probability = part_probabilities[:, :, ACTIVE : ACTIVE + 1].reshape(-1, len(PARTS))
    return (open_probability > _PHOTO_OPEN_THRESHOLDS).float() * is_photo


def classify_part_statuses(
    part_probabilities: Tensor,
    *,
    is_readable: Tensor,
    is_photo: Tensor,
    parse_count: Tensor,
    confirmed_open: Tensor,
    open_hood_trunk: Tensor,
) -> Tensor:
    """Return each part's index (N, P) in `Status`.

    In a video, every status is unknown after the first parse, and so is an open panel that is not
    in `confirmed_open`.

    Args:
        part_probabilities: (N, P, 3).
        is_readable: (N, 1) mask; all statuses of the other rows are unknown.
        is_photo: (N, 1) mask.
        parse_count: (N, 1), 1 for the first parse.
        confirmed_open: (N, 6) mask of the panels.
        open_hood_trunk: (N, P), from `get_open_hood_trunk_mask`.
    """
    video_threshold = VIDEO_STATUS_THRESHOLD + _UNREACHABLE * (parse_count < 1.5).float()
    threshold = is_photo * PHOTO_STATUS_THRESHOLD + (1 - is_photo) * video_threshold
    is_confident = (part_probabilities >= threshold[:, None]).float()
    selected = select_most_probable(part_probabilities) * is_confident
    statuses = (selected * _STATUS_INDICES).sum(dim=2)
    may_be_open = torch.maximum(confirmed_open @ _PAD_WITH_LAMPS, is_photo)
    statuses = statuses * (1 - (statuses == _OPEN_INDEX).float() * (1 - may_be_open))
    return (statuses + open_hood_trunk * (_OPEN_INDEX - statuses)) * is_readable


def select_part_boxes(path_boxes: Tensor, status_boxes: Tensor, open_hood_trunk: Tensor) -> Tensor:
    """Return each part's box (N, P, 4) in fractions of the crop window.

    Args:
        path_boxes: (N, P, 4) in cells, from the part HMM.
        status_boxes: (N, P, 2, 4) in cells, the best inactive and active proposals.
        open_hood_trunk: (N, P) mask of the parts that take their active proposal.
    """
    active_boxes = status_boxes[:, :, ACTIVE : ACTIVE + 1].reshape(-1, len(PARTS), 4)
    return torch.where(open_hood_trunk[:, :, None] > 0.5, active_boxes, path_boxes) / _GRID_BOX
