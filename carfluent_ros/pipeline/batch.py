"""The frames of one step and the table rows of their tracks."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from carfluent_ros.arrays import Floats, Indices, Mask
from carfluent_ros.ops.coverage import rasterize_boxes
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.table import TrackTable

_MAX_UNDETECTED_S = 0.45
"""How long flow alone keeps a track active. After that it is retained, but not reported."""
_FAR_PX = 1e5


class Batch:
    """N tracks, by frame and then by age. It is valid until tracks start, end or are matched."""

    def __init__(self, table: TrackTable, contexts: Sequence[FrameContext]) -> None:
        self.table = table
        self.contexts = contexts
        self.images = [context.image for context in contexts]
        rows_by_frame = [table.get_rows(context.camera.index) for context in contexts]
        self._counts = [len(rows) for rows in rows_by_frame]
        self.rows: Indices = np.concatenate(rows_by_frame)
        self.frame_indices: Indices = self.broadcast(range(len(contexts)))
        """(N,): each track's index in `contexts`."""
        self.stamps: Floats = self.broadcast([context.stamp for context in contexts])
        self.image_sizes: Indices = self.broadcast([image.size for image in self.images])

    def broadcast(self, values_by_frame: Sequence[object]) -> NDArray[Any]:
        """Repeat each frame's value for each of its tracks."""
        return np.array(values_by_frame).repeat(self._counts, axis=0)

    def iterate_frames(self) -> Iterator[tuple[FrameContext, slice]]:
        """Yield each frame with the span of its tracks in `rows`."""
        stops = list(itertools.accumulate(self._counts))
        return zip(self.contexts, map(slice, [0, *stops], stops), strict=False)

    @functools.cached_property
    def is_active(self) -> Mask:
        """The confirmed tracks that were detected recently enough to be reported."""
        table = self.table
        is_recent = self.stamps - table.detection_stamp[self.rows] <= _MAX_UNDETECTED_S
        return np.asarray(
            table.is_confirmed[self.rows] & (table.is_detected[self.rows] | is_recent)
        )


class Occluders:
    """What can hide a track of a batch: the reported vehicles, the ego mask and the image's sides.

    On a road, the vehicle whose box ends lower in the image is the nearer one.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        table = batch.table
        reported = table.is_reported[batch.rows].nonzero()[0]
        fixed_boxes = []
        frame_indices = batch.frame_indices[reported].tolist()
        for index, context in enumerate(batch.contexts):
            fixed_boxes += [
                (-_FAR_PX, -_FAR_PX, 0, _FAR_PX),
                (context.image.size[0], -_FAR_PX, _FAR_PX, _FAR_PX),
                *context.ego_boxes.tolist(),
            ]
            frame_indices += [index] * (2 + len(context.ego_boxes))
        self.boxes = np.concatenate([table.box[batch.rows[reported]], fixed_boxes])
        self._frame_indices = np.array(frame_indices)
        self._bottoms = self.boxes[:, 3].copy()
        self._bottoms[len(reported) :] = np.inf

    def find_nearer(self, indices: Indices) -> Mask:
        """Return (len(indices), len(boxes)): the boxes in front of each of the batch's tracks."""
        is_same_frame, bottoms = self._compare(indices)
        return np.asarray(is_same_frame & (self._bottoms > bottoms))

    def rasterize_nearer(self, indices: Indices, windows: Floats) -> Floats:
        return rasterize_boxes(windows, self.boxes, self.find_nearer(indices))

    def rasterize_farther(self, indices: Indices, windows: Floats) -> Floats:
        is_same_frame, bottoms = self._compare(indices)
        return rasterize_boxes(windows, self.boxes, is_same_frame & (self._bottoms < bottoms))

    def _compare(self, indices: Indices) -> tuple[Mask, Floats]:
        batch = self._batch
        is_same_frame = batch.frame_indices[indices, None] == self._frame_indices
        return is_same_frame, batch.table.box[batch.rows[indices], 3:]
