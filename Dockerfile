# ROS 2 Jazzy with the node and TensorRT. It has never been built: see docs/install.md.
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /ws
COPY . src/carfluent_ros

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update \
    && rosdep install -y --from-paths src --ignore-src --rosdistro jazzy \
    && rm -rf /var/lib/apt/lists/*

# The wheels bring CUDA's libraries, and the container runtime the driver.
ENV PATH=/opt/carfluent/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN python3 -m venv --system-site-packages /opt/carfluent \
    && pip install --no-cache-dir './src/carfluent_ros[gpu]' tensorrt 'numpy<2' \
    && source /opt/ros/jazzy/setup.bash \
    && colcon build --merge-install \
    && rm -rf build log

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "carfluent_ros", "perception.launch.py"]
