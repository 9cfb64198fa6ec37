"""Landmarks on the outlines of a car's parts: where they are looked for, and how masks give them.

Each outline has four corners, its extremes towards the corners of its own box, and as many
landmarks spread evenly from each corner to the next, clockwise from the top left. So a landmark
means the same on every car, whoever drew its mask.
"""

import cv2
import numpy as np

from carfluent_ros.aog.crop import CELL_PX
from carfluent_ros.arrays import Floats, Image, Mask
from carfluent_ros.ops import boxes
from carfluent_ros.vocabulary import OUTLINE_PIXEL_LABELS, OUTLINES, Outline, PixelLabel

CROP_SIZE = (288, 192)
"""Width and height in pixels. The window is stretched to it, whatever its shape."""
GRID_SIZE = (CROP_SIZE[0] // CELL_PX, CROP_SIZE[1] // CELL_PX)
_MARGIN = 0.08
"""Of the box, on each side: a detector's box may cut off a bumper."""

_BY_LABEL = {PixelLabel.BODY: 40, PixelLabel.LIGHT: 8, PixelLabel.PLATE: 4}
COUNTS = np.array([_BY_LABEL.get(OUTLINE_PIXEL_LABELS[each], 12) for each in OUTLINES])
OWNERS = np.repeat(np.arange(len(OUTLINES)), COUNTS)
"""Each landmark's outline."""
FIRSTS = np.cumsum(COUNTS) - COUNTS
SPANS = {each: slice(a, a + n) for each, a, n in zip(OUTLINES, FIRSTS, COUNTS, strict=True)}
LABELS = np.array(
    [PixelLabel.BACKGROUND, *(OUTLINE_PIXEL_LABELS[each] for each in OUTLINES)], np.uint8
)
"""By a pixel's code, which is 0 or its outline's place in `OUTLINES`, from 1."""

_LEAST_PIXELS = 24
_LEAST_PIECE = 0.1
"""Of an outline's largest piece. Smaller ones are specks."""
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def crop_window(box: Floats) -> Floats:
    return boxes.from_centres(boxes.get_centres(box), boxes.get_sizes(box) * (1 + 2 * _MARGIN))


def to_cells(pixels: Floats) -> Floats:
    """From a crop's pixels, counted from its corner, to cells, counted from the first's centre."""
    return pixels / CELL_PX - 0.5


def to_fractions(cells: Floats) -> Floats:
    return np.asarray((cells + 0.5) / GRID_SIZE)


def landmarks_of(codes: Image) -> Floats:
    """(n, 2) in the mask's pixels, counted from its corner; NaN where an outline is absent."""
    points = np.full((len(OWNERS), 2), np.nan, np.float32)
    for code, (outline, span) in enumerate(SPANS.items(), start=1):
        region = _body(codes) if outline is Outline.BODY else codes == code
        if np.count_nonzero(region) >= _LEAST_PIXELS:
            points[span] = outline_of(region, COUNTS[code - 1])
    return points


def outline_of(region: Mask, count: int) -> Floats:
    """`count` landmarks round a region that isn't empty."""
    return _spread(_contour(region.view(np.uint8)), count)


def _body(codes: Image) -> Image:
    """It runs straight across the wheels, not up into their arches."""
    labels = cv2.LUT(codes, np.resize(LABELS, 256))
    body = (labels > 0) & (labels != PixelLabel.WHEEL.value)
    pieces = cv2.findContours(body.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not pieces:
        return np.asarray(body)
    hull = cv2.fillConvexPoly(np.zeros_like(codes), cv2.convexHull(np.concatenate(pieces)), (1,))
    return np.asarray((labels > 0) & hull.view(bool))


def _contour(region: Image) -> Floats:
    """Clockwise. Several pieces, such as the panes of a flank, get their convex hull."""
    pieces = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    areas = np.array([cv2.contourArea(piece) for piece in pieces])
    large = [pieces[index] for index in np.flatnonzero(areas >= _LEAST_PIECE * areas.max())]
    ring = large[0] if len(large) == 1 else cv2.convexHull(np.concatenate(large))
    clockwise = cv2.contourArea(ring, oriented=True) > 0
    return np.asarray(ring[:: 1 if clockwise else -1, 0], np.float32)


def _spread(ring: Floats, count: int) -> Floats:
    low, high = ring.min(axis=0), ring.max(axis=0)
    unit = (ring - (low + high) / 2) / np.maximum(high - low, 1)
    closed = np.concatenate([unit, unit[:1]])
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(closed, axis=0).T))])
    length = max(along[-1], 1e-6)
    corners = along[(unit @ _CORNERS.T).argmax(axis=0)]
    sides = (np.roll(corners, -1) - corners) % length
    stops = (corners[:, None] + sides[:, None] * np.arange(count // 4) / (count // 4)).ravel()
    spread = np.column_stack([np.interp(stops % length, along, axis) for axis in closed.T])
    # A contour runs through pixels' centres, half a pixel inside the edge.
    return np.asarray(spread * (high - low + 1) + (low + high + 1) / 2)
