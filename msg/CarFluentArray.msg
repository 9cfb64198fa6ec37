# The vehicles in one camera frame. Published for every processed frame, also when there are none.

uint8 IMAGE_UNKNOWN = 0
uint8 IMAGE_OK = 1
uint8 IMAGE_DARK = 2
uint8 IMAGE_BLINDED = 3
uint8 IMAGE_FROZEN = 4

# The image's header, unchanged.
std_msgs/Header header

# The camera's name, as in its topics.
string camera

# One of IMAGE_*. An empty list of cars means a clear road only with IMAGE_OK.
uint8 image_state

# The tf frame of the cars' 3D fields; empty when no car has any.
string frame_3d

# The vehicles in sight.
CarFluent[] cars
