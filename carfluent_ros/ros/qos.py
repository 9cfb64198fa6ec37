"""The quality of service of our topics."""

from rclpy.qos import QoSProfile

EVENTS_QOS = QoSProfile(depth=200)
"""Reliable, and deep enough for the ends of everything at once."""
FRAMES_QOS = QoSProfile(depth=10)
