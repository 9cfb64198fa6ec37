# Door zones for Autoware: see docs/stacks.md. Written from Autoware's source, and not run with it.

# Autoware's concatenate_and_time_sync_node, under this name. The planner reads only the newest
# cloud of one topic, so a second publisher there would alternate with the lidar.
/**/door_zone_merger:
  ros__parameters:
    input_topics:
      - /perception/obstacle_segmentation/pointcloud  # Already past the ground and outlier filters.
      - /carfluent/front/door_zones
    output_frame: base_link
    matching_strategy:
      type: naive  # Pairs by arrival, since the camera doesn't keep step with the lidar.
    # Long, so that only pairs go out: a cloud without a partner is pushed out by newer ones, or is
    # out of date when its wait ends. A short wait would send zones alone between the scans.
    timeout_sec: 1.0
    publish_previous_but_late_pointcloud: false
    rosbag_length: 10.0  # Only a step back in time longer than this counts as a restart.
    is_motion_compensated: true  # The two stamps differ.
    input_twist_topic_type: odom
    maximum_queue_size: 5
    # Unused here, but the node has no defaults.
    debug_mode: false
    publish_synchronized_pointcloud: false
    keep_input_frame_in_synchronized_pointcloud: false
    synchronized_pointcloud_postfix: synchronized

# Autoware doesn't read this part from here. Make the same change in its obstacle_stop.param.yaml.
/**/motion_velocity_planner:
  ros__parameters:
    obstacle_stop:
      obstacle_filtering:
        check_inside:
          pointcloud: true  # As shipped, the module stops for objects and ignores points.
