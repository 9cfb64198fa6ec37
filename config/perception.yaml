# The defaults. docs/parameters.md describes each one.
/**/carfluent:
  ros__parameters:
    camera: front
    image_topic: /camera/image_raw
    camera_info_topic: ""
    image_kind: auto
    detections_topic: ""
    mask: ""
    queue_size: 2
    camera_timeout: 2.0
    sync_timeout: 0.3
    base_frame: base_link
    base_height: 0.0
    target_frame: ""
    odometry_topic: ""
    car_classes: [car, van, suv, pickup, vehicle, "2"]
    truck_classes: [truck, trailer, "7"]
    bus_classes: [bus, "5"]
    model: ""
    backend: auto
    precision: auto
    engine_cache: ""
    threads: 2
    stride: 3
    min_score: 0.7
    min_height: 40
    max_parsed: 12
    near_cars: 1
    track_timeout: 1.2
    zone_sigmas: 2.0
    zone_timeout: 2.0
    zone_memory: 30.0
