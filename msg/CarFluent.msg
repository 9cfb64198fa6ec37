# One tracked vehicle. Left and right are the observed car's own.

uint8 VIEW_UNKNOWN = 0
uint8 VIEW_FRONT = 1
uint8 VIEW_FRONT_LEFT = 2
uint8 VIEW_LEFT = 3
uint8 VIEW_BACK_LEFT = 4
uint8 VIEW_BACK = 5
uint8 VIEW_BACK_RIGHT = 6
uint8 VIEW_RIGHT = 7
uint8 VIEW_FRONT_RIGHT = 8

uint8 TYPE_UNKNOWN = 0
uint8 TYPE_SEDAN = 1
uint8 TYPE_HATCHBACK = 2
uint8 TYPE_SUV = 3
uint8 TYPE_VAN = 4
uint8 TYPE_PICKUP = 5
uint8 TYPE_TRUCK = 6
uint8 TYPE_BUS = 7

# The values of ASAM OSI's IndicatorState, which calls hazards "warning".
uint8 BLINKER_UNKNOWN = 0
uint8 BLINKER_OTHER = 1
uint8 BLINKER_OFF = 2
uint8 BLINKER_LEFT = 3
uint8 BLINKER_RIGHT = 4
uint8 BLINKER_HAZARD = 5

# The values of ASAM OSI's BrakeLightState.
uint8 BRAKE_UNKNOWN = 0
uint8 BRAKE_OTHER = 1
uint8 BRAKE_OFF = 2
uint8 BRAKE_NORMAL = 3
uint8 BRAKE_STRONG = 4

uint8 MANOEUVRE_UNKNOWN = 0
uint8 MANOEUVRE_NONE = 1
uint8 MANOEUVRE_LANE_CHANGE_LEFT = 2
uint8 MANOEUVRE_LANE_CHANGE_RIGHT = 3
uint8 MANOEUVRE_TURN_LEFT = 4
uint8 MANOEUVRE_TURN_RIGHT = 5

# From 1. It isn't reused while the node stays configured.
uint32 track_id

# The id that your own stack gave the detection, if it supplied it; otherwise empty.
string source_id

# x1, y1, x2, y2 in pixels of the input image, from its top left corner.
float32[4] box

# The detector's probability of a vehicle, from 0 to 1.
float32 score

# One of VIEW_*: the side of the car that the camera sees.
uint8 view

# One of TYPE_*.
uint8 type

# Whether the car was close enough, and car-like enough, to read. If not, its parts are unknown.
bool readable

# Whether pose, twist and size hold.
bool has_3d

# The car's centre and heading (x forward), in metres, in CarFluentArray.frame_3d.
geometry_msgs/PoseWithCovariance pose

# Its velocity, in metres and radians a second, relative to CarFluentArray.frame_3d and along its
# axes. So it is over the ground in odom, and less our own in base_link.
geometry_msgs/TwistWithCovariance twist

# Its length (x), width (y) and height (z) in metres.
geometry_msgs/Vector3 size

# All ten parts, in the order of PartState.PART_*.
PartState[] parts

# One of BLINKER_*.
uint8 blinker

# From 0 to 1; 0 while the blinker is unknown.
float32 blinker_confidence

# One of BRAKE_*.
uint8 brake

# From 0 to 1; 0 while the brake is unknown.
float32 brake_confidence

# One of MANOEUVRE_*.
uint8 manoeuvre

# From 0 to 1; 0 while the manoeuvre is unknown.
float32 manoeuvre_confidence

# The fluents now active, each one of FluentEvent.FLUENT_*.
uint8[] fluents

# From 0 to 1, one for each of fluents.
float32[] fluent_confidences

# The ground that each open or opening door sweeps, grown by the pose's uncertainty: convex and
# anticlockwise, in metres, in CarFluentArray.frame_3d.
geometry_msgs/Polygon[] door_zones

# The door of each of door_zones, as one of PartState.PART_*.
uint8[] door_zone_parts
