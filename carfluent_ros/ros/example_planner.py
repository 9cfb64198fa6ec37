"""An example of acting on the node's output: a speed for driving straight along our lane.

It stops short of a door zone in the lane, drops back from a car that blinks towards the lane, and
stands while the camera is blind. Copy it: it uses the messages, and nothing else of this package.
"""

import math
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import TwistStamped
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from carfluent_ros.msg import CarFluent, CarFluentArray
from carfluent_ros.system.shutdown import ShutdownHandler

NUMBERS = {
    "cruise_speed": (5.0, "With nothing in the way, in m/s."),
    "half_width": (1.3, "From our centre line to the lane's edge, in metres."),
    "stop_distance": (5.0, "From base_frame to a zone when we stand, in metres."),
    "deceleration": (2.0, "In m/s²."),
    "yield_speed": (2.5, "While a car blinks towards our lane, in m/s."),
    "yield_distance": (25.0, "The farthest car that we yield to, in metres."),
    "timeout": (0.5, "Seconds without a cloud after which we stop."),
}
NEXT_LANE_M = 4.0


def distance_to_zone(cloud: PointCloud2, half_width: float) -> float:
    """Along our lane; infinite if it is clear."""
    x, y = np.frombuffer(cloud.data, np.float32).reshape(-1, cloud.point_step // 4)[:, :2].T
    return float(x[(x > 0) & (np.abs(y) < half_width)].min(initial=math.inf))


def blinks_towards_us(car: Any, half_width: float, reach: float) -> bool:
    """Whether a car beside our lane, ahead or oncoming, signals that it will enter or cross it."""
    place, turn = car.pose.pose.position, car.pose.pose.orientation
    if not (car.has_3d and 0 < place.x < reach and 0 < abs(place.y) - half_width < NEXT_LANE_M):
        return False
    # Left and right are the car's own, so its heading says which way they point for us.
    its_left = 1 - 2 * (turn.x**2 + turn.z**2)
    way = {CarFluent.BLINKER_LEFT: 1, CarFluent.BLINKER_RIGHT: -1}.get(car.blinker, 0)
    return bool(way * its_left * math.copysign(1, place.y) < -0.5)


class ExamplePlanner(Node):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("example_planner")
        positive = [FloatingPointRange(from_value=0.0, to_value=1000.0)]
        for name, (default, text) in NUMBERS.items():
            about = ParameterDescriptor(description=text, floating_point_range=positive)
            self.declare_parameter(name, default, about)
        camera = self.declare_parameter("camera", "front").value
        self._frame = self.declare_parameter("base_frame", "base_link").value
        self._yielding, self._heard_at = False, -math.inf
        # A topic of its own, so that trying the example moves no vehicle.
        self._commands = self.create_publisher(TwistStamped, "~/cmd_vel", 10)
        self.create_subscription(CarFluentArray, f"carfluent/{camera}/fluents", self._on_cars, 1)
        self.create_subscription(PointCloud2, f"carfluent/{camera}/door_zones", self._on_zones, 1)
        self.create_timer(0.1, self._stop_if_blind)

    def _number(self, name: str) -> float:
        return float(self.get_parameter(name).value)

    def _now(self) -> float:
        return float(self.get_clock().now().nanoseconds / 1e9)

    def _on_cars(self, scene: Any) -> None:
        lane = self._number("half_width"), self._number("yield_distance")
        self._yielding = any(blinks_towards_us(car, *lane) for car in scene.cars)

    def _on_zones(self, cloud: PointCloud2) -> None:
        if cloud.header.frame_id != self._frame:
            problem = f"the zones are in {cloud.header.frame_id}, and we need them in {self._frame}"
            self.get_logger().error(problem, throttle_duration_sec=10)
            return
        self._heard_at = self._now()
        room = distance_to_zone(cloud, self._number("half_width")) - self._number("stop_distance")
        limits = [
            self._number("cruise_speed"),
            math.sqrt(2 * self._number("deceleration") * max(room, 0)),
            self._number("yield_speed") if self._yielding else math.inf,
        ]
        self._command(min(limits), cloud.header)

    def _stop_if_blind(self) -> None:
        """An empty cloud means clear. No cloud means that nobody is looking."""
        if abs(self._now() - self._heard_at) > self._number("timeout"):
            self._command(0.0, Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame))

    def _command(self, speed: float, header: Header) -> None:
        command = TwistStamped(header=header)
        command.twist.linear.x = speed
        self._commands.publish(command)


def main(ending: ShutdownHandler) -> None:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    planner, ending.on_shutdown = ExamplePlanner(), lambda: None
    while not ending.is_requested:
        rclpy.spin_once(planner, timeout_sec=0.1)
    rclpy.try_shutdown()
