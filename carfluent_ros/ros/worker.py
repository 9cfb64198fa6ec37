"""The thread that runs the pipeline, on a frame of each camera that has one waiting."""

import contextlib
import threading
import traceback
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from rclpy.node import Node
from std_msgs.msg import Header

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.raw import BitDepth
from carfluent_ros.mask import BodyMask
from carfluent_ros.messages.images import frame_of
from carfluent_ros.pipeline import Pipeline
from carfluent_ros.ros.feed import Delivery
from carfluent_ros.ros.health import Health
from carfluent_ros.ros.outputs import Outputs
from carfluent_ros.ros.part_labels import PartLabeller
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.scene import Frame

_WAKE_EVERY_S = 0.1
_LOG_EVERY_S = 5.0


@dataclass
class Lane:
    """One camera's way through the worker."""

    health: Health
    outputs: Outputs
    mask: BodyMask | None
    detect: bool
    waiting: deque[Delivery] = field(default_factory=deque)
    depth: BitDepth = field(default_factory=BitDepth)
    last_header: Header = field(default_factory=Header)
    last_frame_at: int = 0
    """Nanoseconds on the node's clock, so that pausing a bag under simulated time ends nothing."""


class Worker:
    def __init__(
        self, node: Node, pipeline: Pipeline, lanes: dict[str, Lane], settings: NodeSettings
    ) -> None:
        self.settings = settings
        """Another thread may replace them with some that differ in what is `LIVE`."""
        self._node, self._pipeline, self._lanes = node, pipeline, lanes
        self._changed = threading.Condition()
        self._stopping = False
        self._labeller = PartLabeller(node, settings)
        self._thread = threading.Thread(target=self._run, name="carfluent", daemon=True)
        self._thread.start()

    def offer(self, camera: str, deliveries: list[Delivery]) -> None:
        """Frames that were held for the same detections come together, and all get their turn."""
        lane = self._lanes[camera]
        with self._changed:
            lane.waiting += deliveries
            while len(lane.waiting) >= self.settings.queue_size + len(deliveries):
                del lane.waiting[_least_missed(lane.waiting)]
                lane.health.dropped += 1
            self._changed.notify()

    def stop(self) -> None:
        """Finish the frames in hand, and end whatever is active."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()
        self._labeller.stop()
        for camera in self._lanes:
            self._end_fluents(camera)

    def _run(self) -> None:
        while (batch := self._next()) is not None:
            if batch:
                with self._guarded(batch, reset=True):
                    self._process(batch)
            now = self._node.get_clock().now().nanoseconds
            for camera, lane in self._lanes.items():
                silent = now - lane.last_frame_at > self.settings.camera_timeout * 1e9
                if silent and not lane.health.starved:
                    lane.health.starved = True
                    self._end_fluents(camera)

    def _next(self) -> dict[str, Delivery] | None:
        """None when it is time to stop."""
        lanes = self._lanes
        with self._changed:
            self._changed.wait_for(
                lambda: self._stopping or any(lane.waiting for lane in lanes.values()),
                _WAKE_EVERY_S,
            )
            batch = {name: lane.waiting.popleft() for name, lane in lanes.items() if lane.waiting}
            return None if self._stopping else batch

    def _process(self, batch: dict[str, Delivery]) -> None:
        settings, frames = self.settings, {}
        if self._pipeline.settings is not settings:
            self._pipeline.retune(settings)
        for camera, delivery in batch.items():
            with self._guarded([camera], reset=True):
                frames[camera] = _frame(delivery, self._lanes[camera])
        scenes = self._pipeline.process_together(frames, self._handle_error)
        for camera, scene in scenes.items():
            lane, delivery = self._lanes[camera], batch[camera]
            with self._guarded([camera], reset=True):
                lane.last_header = delivery.image.header
                placement = delivery.placement if frames[camera].calibration else None
                lane.outputs.publish_scene(scene, lane.last_header, placement)
                lane.last_frame_at = self._node.get_clock().now().nanoseconds
                lane.health.count_processed(delivery.arrival, scene.image_state)
        # No camera's results wait for another's pictures.
        for camera, scene in scenes.items():
            lane = self._lanes[camera]
            with self._guarded([camera], reset=False):
                self._labeller.offer(
                    lane.outputs.part_labels, scene, frames[camera], lane.last_header
                )
                lane.outputs.publish_pictures(scene, frames[camera], lane.last_header, settings)

    @contextlib.contextmanager
    def _guarded(self, cameras: Iterable[str], *, reset: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (a dead thread would leave a silent node)
            for camera in cameras:
                self._handle_error(camera, error, reset=reset)

    def _handle_error(self, camera: str, error: Exception, *, reset: bool = True) -> None:
        """Count a bad frame. Any error but unusable input is logged, and may `reset` its camera."""
        if isinstance(error, InputError):
            self._lanes[camera].health.count_bad(str(error))
            return
        self._node.get_logger().error(
            f"{camera}: failed on a frame:\n{''.join(traceback.format_exception(error))}",
            throttle_duration_sec=_LOG_EVERY_S,
        )
        self._lanes[camera].health.count_bad(repr(error))
        if reset:
            self._end_fluents(camera)

    def _end_fluents(self, camera: str) -> None:
        lane = self._lanes[camera]
        lane.outputs.publish_end(self._pipeline.reset(camera), lane.last_header)


def _least_missed(waiting: deque[Delivery]) -> int:
    """The oldest, unless it has the stack's newest detections, without which no car is found."""
    later = (each.detections is not None for each in list(waiting)[1:])
    return int(waiting[0].detections is not None and not any(later))


def _frame(delivery: Delivery, lane: Lane) -> Frame:
    """A calibration that doesn't fit the image costs the 3D results, and no others."""
    if lane.health.processed and delivery.image.header.stamp == lane.last_header.stamp:
        # After a time-out the pipeline would take it for a first frame, and vouch for it.
        raise InputError("the stamp is the same as the last; have the driver stamp its images")
    frame, placement = frame_of(delivery.image, lane.depth), delivery.placement
    calibration, why_no_3d = None, delivery.why_no_3d
    try:
        calibration = placement.calibration.rescale(frame.size) if placement else None
    except InputError as error:
        why_no_3d = str(error)
    lane.health.why_no_3d, lane.health.caveat = why_no_3d, placement.caveat if placement else ""
    return replace(
        frame,
        odometry=delivery.odometry,
        calibration=calibration,
        mask=lane.mask,
        detections=delivery.detections,
        detect=lane.detect,
    )
