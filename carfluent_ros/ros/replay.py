"""Plays a recording to the perception node, as a camera that waits for it.

It keeps the recording's pace and stamps, but sends no frame before the last is answered, so a
slow machine gives the same results as a fast one.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import rclpy
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header

import carfluent_ros.msg as msg
from carfluent_ros.errors import InputError
from carfluent_ros.io.bags.files import Choice, bag_files
from carfluent_ros.io.bags.frames import BagFrame
from carfluent_ros.io.recording import Recording
from carfluent_ros.io.video import open_recording
from carfluent_ros.messages import topics
from carfluent_ros.messages.camera_info import camera_info_beside
from carfluent_ros.ros.conversions import CODEC, image_to_ros
from carfluent_ros.ros.qos import FRAMES_QOS
from carfluent_ros.ros.replay_extras import Extras, as_rclpy
from carfluent_ros.ros.transport import use_image_profile
from carfluent_ros.system.process import tune_process
from carfluent_ros.system.shutdown import ShutdownHandler

_START_UP_S = 120.0
_ANSWER_S = 10.0
_ASK_AGAIN_S = 2.0
_MOST_PAUSE_S, _HEAD_START_S = 1.0, 0.3
_COMPANY = f"another {topics.NODE} node is running; replay in another ROS_DOMAIN_ID"
"""It would get our frames and our requests, and it may be live."""


class Replay:
    def __init__(self, node: Node) -> None:
        self._node, self._executor = node, SingleThreadedExecutor()
        self._executor.add_node(node)
        self._answered: Any = None
        self._extras: Extras | None = None

    def play(self, source: Path, choice: Choice, topic: str, wait_for: str) -> None:
        """`choice` is of a bag's topics, and `topic` is where the images go."""
        self._wait(self._is_active, _START_UP_S)
        names = ["camera", "image_topic", "camera_info_topic", "odometry_topic", "base_frame"]
        values = self._call(
            GetParameters, "get_parameters", GetParameters.Request(names=names)
        ).values
        if len(values) < len(names) or values[1].string_value != topic:
            raise InputError(_COMPANY)
        camera, _, info_topic, odometry_topic, base_frame = (each.string_value for each in values)
        recording = open_recording(source, choice=replace(choice, base_frame=base_frame))
        images = self._node.create_publisher(Image, topic, 2)
        if bag_files(source):
            info_topic = info_topic or camera_info_beside(images.topic_name)
            self._extras = Extras(self._node, info_topic, odometry_topic)
        self._node.create_subscription(
            msg.CarFluentArray, topics.fluents_topic(camera), self._note_answer, FRAMES_QOS
        )
        self._wait(lambda: images.get_subscription_count() > 0, _START_UP_S)
        if wait_for and not self._wait(
            lambda: self._node.count_publishers(wait_for) > 0, _START_UP_S
        ):
            raise InputError(f"nothing publishes {wait_for}; start it, or leave out wait_for")
        self._pause(0.5)  # Matching is seen by one side before the other.
        self._refuse_company()
        self._send(recording, images, camera)
        self._refuse_company()
        # Deactivating ends the fluents that are still active.
        self._call(
            ChangeState,
            "change_state",
            ChangeState.Request(transition=Transition(id=Transition.TRANSITION_DEACTIVATE)),
            _START_UP_S,
        )

    def _is_active(self) -> bool:
        state = self._call(GetState, "get_state", GetState.Request()).current_state
        return bool(state.id == State.PRIMARY_STATE_ACTIVE)

    def _refuse_company(self) -> None:
        name = topics.NODE, self._node.get_namespace()
        if self._node.get_node_names_and_namespaces().count(name) > 1:
            raise InputError(_COMPANY)

    def _send(self, recording: Recording, images: Any, camera: str) -> None:
        problems: list[InputError] = []
        last: tuple[float, float] | None = None
        for frame in recording.frames:
            if isinstance(frame, InputError) or (
                last is not None and 0 <= last[0] - frame.stamp <= 1
            ):
                problems.append(
                    frame
                    if isinstance(frame, InputError)
                    else InputError("its stamp is out of order")
                )
                continue
            header = Header(stamp=CODEC.time(frame.stamp), frame_id=camera)
            if self._extras and isinstance(frame, BagFrame):
                header = as_rclpy(frame.header, Header)
                if self._extras.publish(frame, header):
                    self._pause(_HEAD_START_S)
            message = image_to_ros(frame.image, header)
            due = (
                time.monotonic()
                if last is None
                else max(
                    last[1] + min(frame.stamp - last[0], _MOST_PAUSE_S), time.monotonic() - 0.1
                )
            )
            self._pause(due - time.monotonic())
            images.publish(message)
            self._wait(lambda stamp=header.stamp: self._answered == stamp, _ANSWER_S)  # type: ignore[misc]
            last = frame.stamp, due
        if last is None:
            raise recording.unusable(problems[0] if problems else None)
        for note in recording.notes:
            self._node.get_logger().warning(note)
        if problems:
            self._node.get_logger().warning(
                f"skipped {len(problems)} bad frames; the first: {problems[0]}"
            )

    def _note_answer(self, scene: Any) -> None:
        self._answered = scene.header.stamp

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._executor.spin_once(timeout_sec=min(left, 0.1))
        return True

    def _pause(self, seconds: float) -> None:
        self._wait(lambda: False, seconds)

    def _call(self, service: Any, name: str, request: Any, patience: float = _ASK_AGAIN_S) -> Any:
        """A reply can be lost while discovery is under way, so ask again after `patience`."""
        client = self._node.create_client(service, f"{topics.NODE}/{name}")
        try:
            deadline = time.monotonic() + _START_UP_S
            while (
                self._wait(client.service_is_ready, deadline - time.monotonic())
                and time.monotonic() < deadline
            ):
                reply = client.call_async(request)
                if self._wait(reply.done, patience):
                    return reply.result()
        finally:
            self._node.destroy_client(client)
        raise InputError(
            f"the node {topics.NODE} doesn't answer; start both with perception.launch.py"
        )


def main(ending: ShutdownHandler) -> None:
    tune_process()
    use_image_profile()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    ending.run_with_cleanup(_replay)


def _replay() -> None:
    node = Node("carfluent_replay")
    try:
        names = "input", "image_topic", "wait_for", "bag_topic", "bag_odometry_topic"
        source, topic, wait_for, *chosen = (
            node.declare_parameter(each, "").value for each in names
        )
        Replay(node).play(Path(source), Choice(*chosen), topic, wait_for)
    except InputError as error:
        node.get_logger().error(str(error))
        sys.exit(2)
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
