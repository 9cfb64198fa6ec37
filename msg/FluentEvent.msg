# The start or the end of one fluent of one car. Every start is followed by exactly one end.
# Left and right are the observed car's own.

uint8 FLUENT_UNKNOWN = 0
uint8 FLUENT_HOOD_OPENING = 1
uint8 FLUENT_HOOD_CLOSING = 2
uint8 FLUENT_TRUNK_OPENING = 3
uint8 FLUENT_TRUNK_CLOSING = 4
uint8 FLUENT_DOOR_FRONT_LEFT_OPENING = 5
uint8 FLUENT_DOOR_FRONT_LEFT_CLOSING = 6
uint8 FLUENT_DOOR_FRONT_RIGHT_OPENING = 7
uint8 FLUENT_DOOR_FRONT_RIGHT_CLOSING = 8
uint8 FLUENT_DOOR_REAR_LEFT_OPENING = 9
uint8 FLUENT_DOOR_REAR_LEFT_CLOSING = 10
uint8 FLUENT_DOOR_REAR_RIGHT_OPENING = 11
uint8 FLUENT_DOOR_REAR_RIGHT_CLOSING = 12
uint8 FLUENT_LANE_CHANGE_LEFT = 13
uint8 FLUENT_LANE_CHANGE_RIGHT = 14
uint8 FLUENT_TURN_LEFT = 15
uint8 FLUENT_TURN_RIGHT = 16
uint8 FLUENT_BLINKER_LEFT = 17
uint8 FLUENT_BLINKER_RIGHT = 18
uint8 FLUENT_HAZARD = 19
uint8 FLUENT_BRAKE = 20

uint8 PHASE_UNKNOWN = 0
uint8 PHASE_START = 1
uint8 PHASE_END = 2

uint8 END_UNKNOWN = 0
uint8 END_FINISHED = 1
uint8 END_TRACK_LOST = 2
uint8 END_RESET = 3

# The header of the image in which this was recognised, or of the last image before a reset.
std_msgs/Header header

# The camera's name, as in its topics.
string camera

# The car's CarFluent.track_id.
uint32 track_id

# One of FLUENT_*.
uint8 fluent

# One of PHASE_*.
uint8 phase

# When the fluent began, on the clock of the image stamps. An end repeats its start's onset.
builtin_interfaces/Time onset

# From 0 to 1.
float32 confidence

# One of END_*; unknown on a start. Only END_FINISHED means that the fluent was seen to stop.
uint8 end_reason
