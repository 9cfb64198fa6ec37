"""The ROS 2 side: the only package that imports rclpy."""

from carfluent_ros.limits import cap_opencv

cap_opencv()
