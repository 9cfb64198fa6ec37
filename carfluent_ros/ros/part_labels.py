"""Label images of the newest frames, made only while subscribed, and never in the fluents' way."""

import threading
from typing import Any

from rclpy.node import Node
from std_msgs.msg import Header

from carfluent_ros.errors import InputError
from carfluent_ros.ros.conversions import image_to_ros
from carfluent_ros.scene import Frame, Scene
from carfluent_ros.segmentation.process import SegmenterProcess
from carfluent_ros.settings import Settings

_RETRY_AFTER_S = 5.0


class PartLabeller:
    """Its process starts with the first subscriber. The cameras take turns."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._node, self._settings = node, settings
        self._waiting: dict[Any, tuple[Scene, Frame, Header]] = {}
        self._changed, self._stopping = threading.Condition(), False
        self._process: SegmenterProcess | None = None
        self._thread = threading.Thread(target=self._run, name="part_labels", daemon=True)
        self._thread.start()

    def offer(self, publisher: Any, scene: Scene, frame: Frame, header: Header) -> None:
        """A blind camera's frame gets no labels, which would all say background."""
        if scene.valid and publisher.get_subscription_count():
            with self._changed:
                self._waiting[publisher] = scene, frame, header
                self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
            if self._process is not None:
                self._process.interrupt()
        self._thread.join()
        self._end_process()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or self._waiting)
                if self._stopping:
                    return
                publisher = next(iter(self._waiting))
                scene, frame, header = self._waiting.pop(publisher)
                process = self._process = self._process or SegmenterProcess(self._settings)
            try:
                labels = process.label_map(frame.image, [(car.box, car.view) for car in scene.cars])
            except InputError as error:
                with self._changed:
                    if not self._stopping:
                        self._node.get_logger().error(f"no part labels: {error}")
                    self._end_process()
                    self._changed.wait_for(lambda: self._stopping, _RETRY_AFTER_S)
            else:
                publisher.publish(image_to_ros(labels, header))

    def _end_process(self) -> None:
        if self._process is not None:
            self._process.close()
            self._process = None
