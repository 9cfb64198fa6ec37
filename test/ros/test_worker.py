import time
from types import SimpleNamespace
from unittest import mock

import pytest
from builders import sample_frames
from std_msgs.msg import Header

from carfluent_ros.ros.conversions import CODEC, image_to_ros
from carfluent_ros.ros.feed import Delivery
from carfluent_ros.ros.health import Health
from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.ros.worker import Lane, Worker
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend


@pytest.mark.parametrize(
    ("with_detections", "kept"),
    [((), [4, 5]), ((1,), [1, 5]), ((1, 3), [3, 5]), (range(6), [4, 5])],
)
def test_a_full_queue_keeps_the_newest_frame_and_the_newest_detections(with_detections, kept):
    lane = Lane(SimpleNamespace(dropped=0), mock.Mock(), None, detect=False)
    worker = Worker(mock.Mock(), mock.Mock(), {"front": lane}, NodeSettings())
    worker.stop()

    for index in range(6):
        found = [] if index in with_detections else None
        worker.offer("front", [SimpleNamespace(index=index, detections=found)])

    assert ([each.index for each in lane.waiting], lane.health.dropped) == (kept, 4)


def test_a_back_end_that_throws_costs_a_frame_ends_the_events_and_the_rest_go_on(pipeline):
    node, outputs, frames = mock.Mock(), mock.Mock(), sample_frames()[:43]
    node.get_clock().now().nanoseconds = outputs.part_labels.get_subscription_count.return_value = 0
    lane = Lane(Health("", "", mock.Mock(), 1), outputs, None, detect=True)
    worker = Worker(node, pipeline, {"front": lane}, NodeSettings())

    def play(some):
        for frame in some:
            done = lane.health.processed + lane.health.bad
            image = image_to_ros(frame.image, Header(stamp=CODEC.time(frame.stamp)))
            worker.offer("front", [Delivery(image, 0, None, "", None, None)])
            while lane.health.processed + lane.health.bad == done:
                time.sleep(0.001)

    with mock.patch.object(pipeline, "retune"):
        play(frames[:39])
        with mock.patch.object(
            OpenVinoBackend, "upload_images", side_effect=RuntimeError("device lost")
        ):
            play(frames[39:40])
        play(frames[40:])
        worker.stop()

    ends = [event for call in outputs.publish_end.call_args_list for event in call.args[0]]
    assert [(event.fluent, event.reason) for event in ends] == [("blinker_left", "reset")]
    assert (lane.health.processed, lane.health.problem) == (42, "RuntimeError('device lost')")
    assert len(outputs.publish_scene.call_args.args[0].cars) == 2


def test_an_exception_in_one_cameras_frame_ends_only_that_cameras_fluents(pipeline):
    node = mock.Mock()
    node.get_clock().now().nanoseconds = 0
    lanes = {
        name: Lane(Health("", "", mock.Mock(), 1), mock.Mock(), None, detect=True)
        for name in ("front", "rear")
    }
    for lane in lanes.values():
        lane.outputs.part_labels.get_subscription_count.return_value = 0
    worker = Worker(node, pipeline, lanes, NodeSettings())
    worker.stop()  # The test calls it with both cameras in each batch.
    frames = sample_frames()[:32]

    with mock.patch.object(pipeline, "retune"):
        for frame in frames:
            if frame is frames[-2]:
                lanes["rear"].mask = mock.Mock(**{"apply_mask.side_effect": MemoryError})
            image = image_to_ros(frame.image, Header(stamp=CODEC.time(frame.stamp)))
            worker._process(dict.fromkeys(lanes, Delivery(image, 0, None, "", None, None)))

    ends = {
        name: [
            event.fluent
            for call in lane.outputs.publish_end.call_args_list
            for event in call.args[0]
        ]
        for name, lane in lanes.items()
    }
    assert ends == {"front": [], "rear": ["blinker_left"]}
    assert [lane.health.processed for lane in lanes.values()] == [32, 30]
    assert "left" in {
        car.blinker for car in lanes["front"].outputs.publish_scene.call_args.args[0].cars
    }
