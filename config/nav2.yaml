# Door zones for Nav2 Jazzy. Merge this into your own parameters: see docs/stacks.md.
# Needs the package nonpersistent_voxel_layer. Written from Nav2's source, and not run with it.
local_costmap:
  local_costmap:
    ros__parameters:
      # voxel_layer stands for your own layers. Keep inflation last: it also redraws the area of
      # the previous update, which takes a vanished zone off the combined map.
      plugins: [voxel_layer, door_layer, inflation_layer]
      door_layer:
        # Rebuilt from the newest cloud on each update, and out of reach of a lidar's rays.
        plugin: nav2_costmap_2d/NonPersistentVoxelLayer
        enabled: true
        combination_method: 1  # The higher cost wins, so free cells here hide no obstacle.
        footprint_clearing_enabled: false  # A zone still counts where the robot overlaps it.
        # Heights are tested in the costmap's frame, where a hill would move a zone out of a tight
        # band. So take every height: points below origin_z all fall in the lowest voxel.
        origin_z: 10000.0
        max_obstacle_height: 10000.0
        mark_threshold: 0  # One voxel marks a cell.
        observation_sources: door_zones
        door_zones:
          topic: /carfluent/front/door_zones
          data_type: PointCloud2
          sensor_frame: base_link  # Measures range from the robot, whatever target_frame is.
          marking: true
          clearing: false
          min_obstacle_height: -10000.0
          max_obstacle_height: 10000.0  # The default, 0, drops every point.
          obstacle_max_range: 50.0  # The default is 2.5 m.
          observation_persistence: 0.0  # Only the newest cloud, so a zone can shrink.
          expected_update_rate: 0.5  # In seconds. A longer silence halts the controller.

collision_monitor:
  ros__parameters:
    # scan stands for your own sources. A polygon without sources_names watches them all.
    observation_sources: [scan, door_zones]
    base_shift_correction: true  # Allows for our motion since the image was taken.
    door_zones:
      type: pointcloud
      topic: /carfluent/front/door_zones
      enabled: true
      min_height: 0.05
      max_height: 2.0  # The default, 0.5 m, cuts through the lower points.
      source_timeout: 0.5  # Counted from the image's stamp. An older cloud stops the robot.
