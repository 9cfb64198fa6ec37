"""What is read from bags without ROS, against ROS itself."""

import numpy as np
import pytest
from carfluent_ros.msg import CarFluentArray
from drives import drive
from geometry_msgs.msg import TransformStamped
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.time import Time
from recorder import link
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header
from tf2_ros import BufferCore

from carfluent_ros.errors import InputError
from carfluent_ros.io.bags import types
from carfluent_ros.io.bags.tree import Tree
from carfluent_ros.messages.links import matrix_of
from carfluent_ros.messages.placement import Placement
from carfluent_ros.ros.conversions import CODEC
from carfluent_ros.ros.replay_extras import as_rclpy

PARENTS = {"base": "odom", "mast": "base", "eye": "mast", "lidar": "base"}
FRAMES = st.sampled_from(["odom", *PARENTS])


@given(st.integers(0, 99), FRAMES, FRAMES, st.integers(10**9, 2 * 10**9))
def test_a_bags_frames_are_linked_as_tf2_links_them(seed, target, source, stamp):
    rng, ours, theirs = np.random.default_rng(seed), Tree(), BufferCore()
    for child, parent in PARENTS.items():
        static = child in ("eye", "lidar")
        for ns in (0,) if static else (10**9, 13 * 10**8, 2 * 10**9):
            turn = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
            message = link(parent, child, turn, rng.normal(size=3), ns)
            ours.add(message, static=static)
            add = theirs.set_transform_static if static else theirs.set_transform
            add(as_rclpy(message, TransformStamped), "test")

    expected = theirs.lookup_transform_core(target, source, Time(nanoseconds=stamp))

    assert ours.matrix(target, source, stamp) == pytest.approx(
        matrix_of(expected.transform), abs=1e-6
    )
    with pytest.raises(InputError, match="stamp"):
        ours.matrix("odom", "eye", 2 * 10**9 + 1)


def test_a_message_in_our_bags_is_the_one_that_the_node_would_send(pipeline):
    frames, codec = drive("door")[40:60], types.bag_codec()
    scene = [pipeline.process(frame) for frame in frames][-1]
    placement = Placement(frames[0].calibration, "base_link", np.eye(4), np.zeros((4, 4)))
    ours = codec.scene(scene, codec.header(codec.time(0), ""), "front", placement)

    read = deserialize_message(
        bytes(types.ros2_types().serialize_cdr(ours, types.FLUENTS)), CarFluentArray
    )

    sent = CODEC.scene(scene, Header(), "front", placement)
    assert read == deserialize_message(serialize_message(sent), CarFluentArray)
    assert any(car.door_zones for car in read.cars)
