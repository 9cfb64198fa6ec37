# Several cameras in one node. Each block takes the camera parameters of docs/parameters.md.
/**/carfluent:
  ros__parameters:
    cameras:
      front:
        image_topic: /front_camera/image_raw
      rear:
        image_topic: /rear_camera/image_rect/compressed
