import json

from carfluent_ros.io.results import scene_line
from carfluent_ros.scene import Car, Event, PartState, Pose, Scene, Zone
from carfluent_ros.vocabulary import (
    Blinker,
    Brake,
    CarType,
    EndReason,
    Fluent,
    ImageState,
    Manoeuvre,
    Motion,
    Part,
    Phase,
    Status,
    View,
)


def test_result_line_has_the_released_keys():
    pose = Pose((1, 2, 3), 4, (5, 6, 7), (8, 9), 10, ((11,),), 12, ((13,),), 14)
    parts = {Part.HOOD: PartState(Status.OPEN, 0.75, (2, 3, 4, 5), Motion.STILL)}
    car = Car(
        *(7, (1, 2, 30, 40), 0.9, View.BACK, CarType.VAN, True, parts, Blinker.LEFT, 0.8),
        *({Fluent.BLINKER_LEFT: 0.8}, Brake.OFF, 0.7, Manoeuvre.NONE, 0.6),
        *({Fluent.BRAKE: 0.3}, "car-7", pose),
    )
    event = Event(7, Fluent.BRAKE, Phase.END, 0.25, 0.5, EndReason.FINISHED)
    zone = Zone(7, Part.DOOR_REAR_LEFT, ((0, 1), (2, 3)), 0.1, 0.2)

    line = scene_line(Scene(1.5, ImageState.OK, (car,), (event,), (zone,)), 3)

    assert json.loads(json.dumps(line)) == json.loads("""{
        "format": 1, "frame": 3, "stamp": 1.5, "valid": true, "image_state": "ok",
        "cars": [{
            "id": 7, "box": [1, 2, 30, 40], "score": 0.9, "view": "back", "type": "van",
            "readable": true, "blinker": "left", "brake": "off", "manoeuvre": "none",
            "chances": {"brake": 0.3}, "fluents": {"blinker_left": 0.8}, "source_id": "car-7",
            "parts": {
                "hood": {"status": "open", "p_open": 0.75, "box": [2, 3, 4, 5], "motion": "still"}
            },
            "pose": {
                "position": [1, 2, 3], "heading": 4, "size": [5, 6, 7], "velocity": [8, 9],
                "yaw_rate": 10, "covariance": [[11]], "heading_variance": 12,
                "velocity_covariance": [[13]], "yaw_rate_variance": 14
            }
        }],
        "events": [{
            "car": 7, "fluent": "brake", "phase": "end", "onset": 0.25, "confidence": 0.5,
            "reason": "finished"
        }],
        "door_zones": [{
            "car": 7, "door": "door_rear_left", "outline": [[0, 1], [2, 3]], "ground": 0.1,
            "age": 0.2
        }]
    }""")
