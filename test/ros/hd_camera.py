"""A best-effort 1080p camera at 15 Hz in a process of its own, since Fast DDS reads its profile
once for each. Usage: hd_camera.py FRAMES"""

import sys
import time

import cv2
import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from carfluent_ros.io.video import open_recording
from carfluent_ros.resources import get_sample_path
from carfluent_ros.ros.conversions import CODEC, image_to_ros

rclpy.init()
node = rclpy.create_node("hd_camera")
publisher = node.create_publisher(Image, "/camera/image_raw", qos_profile_sensor_data)
frame = next(iter(open_recording(get_sample_path()).frames))
message = image_to_ros(cv2.resize(frame.image, (1920, 1080)), Header())
while not publisher.get_subscription_count():
    time.sleep(0.05)
time.sleep(1)
for _ in range(int(sys.argv[1])):
    message.header.stamp = CODEC.time(time.time())
    publisher.publish(message)
    time.sleep(1 / 15)
time.sleep(0.3)
