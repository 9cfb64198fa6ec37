"""The order of the stages in a step, and all state."""

from carfluent_ros.pipeline.observations import TrackObservation
from carfluent_ros.pipeline.pipeline import Pipeline
from carfluent_ros.pipeline.table import MAX_TRACKS, MIN_TRACK_HEIGHT_PX

__all__ = ["MAX_TRACKS", "MIN_TRACK_HEIGHT_PX", "Pipeline", "TrackObservation"]
