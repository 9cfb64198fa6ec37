# One part of a car. Left and right are the observed car's own.

uint8 PART_UNKNOWN = 0
uint8 PART_HOOD = 1
uint8 PART_TRUNK = 2
uint8 PART_DOOR_FRONT_LEFT = 3
uint8 PART_DOOR_FRONT_RIGHT = 4
uint8 PART_DOOR_REAR_LEFT = 5
uint8 PART_DOOR_REAR_RIGHT = 6
uint8 PART_HEADLIGHT_LEFT = 7
uint8 PART_HEADLIGHT_RIGHT = 8
uint8 PART_TAILLIGHT_LEFT = 9
uint8 PART_TAILLIGHT_RIGHT = 10

uint8 STATUS_UNKNOWN = 0
uint8 STATUS_OCCLUDED = 1
uint8 STATUS_CLOSED = 2
uint8 STATUS_OPEN = 3
uint8 STATUS_OFF = 4
uint8 STATUS_ON = 5

uint8 MOTION_UNKNOWN = 0
uint8 MOTION_STILL = 1
uint8 MOTION_OPENING = 2
uint8 MOTION_CLOSING = 3

# One of PART_*.
uint8 part

# One of STATUS_*: closed or open for a panel, off or on for a lamp.
# An unknown or occluded part may well be open.
uint8 status

# The probability, from 0 to 1, that the panel is seen open or the lamp seen on.
float32 p_open

# One of MOTION_*; unknown for lamps.
uint8 motion

# x1, y1, x2, y2 in pixels of the input image. All zero while the part is unknown or occluded.
float32[4] box
