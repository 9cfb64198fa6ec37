"""The parse of a single photo, which keeps no state."""

import itertools

import numpy as np

from carfluent_ros.detection.detections import Detections
from carfluent_ros.pipeline import queries
from carfluent_ros.pipeline.batch import Batch
from carfluent_ros.pipeline.cars import build_cars
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.models import LoadedModels
from carfluent_ros.pipeline.parsing import parse_tracks
from carfluent_ros.pipeline.table import MAX_TRACKS, MIN_TRACK_HEIGHT_PX, TrackTable
from carfluent_ros.pipeline.tracks import start_tracks
from carfluent_ros.scene import Scene
from carfluent_ros.settings import Settings


def parse_photo(
    context: FrameContext, detections: Detections, models: LoadedModels, settings: Settings
) -> Scene:
    """Parse the `MAX_TRACKS` tallest of `detections`. Ids count from 1, in their order."""
    table = TrackTable(models.backend, {"parse": models.parse.allocate_state})
    start_tracks(table, context, detections, itertools.count(1))
    batch = Batch(table, [context])
    heights = queries.get_heights(table, batch.rows)
    tallest = np.argsort(-heights, kind="stable")[:MAX_TRACKS]
    indices = tallest[heights[tallest] >= min(MIN_TRACK_HEIGHT_PX, settings.min_height)]
    if len(indices):
        parse_tracks(batch, indices, models, settings.min_height, is_photo=True)
    table.is_reported[batch.rows] = queries.filter_false_positives(
        table, batch.rows, np.ones(len(batch.rows), bool), settings.min_height
    )
    (cars,) = build_cars(batch, settings.min_height)
    camera = context.camera
    scene = Scene(0.0, camera.image_monitor.update(context.frame.image, 0.0), cars)
    return camera.pose_estimator.locate(scene, context.frame, settings)
