"""Reading and making ROS messages without ROS: rclpy's and those of bags have the same fields."""
