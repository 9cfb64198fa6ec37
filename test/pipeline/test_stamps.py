"""Whatever a camera's clock and picture do, events stay true and every start gets its end."""

import json
from collections import Counter

import numpy as np
from builders import sample_frames
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from carfluent_ros.errors import InputError
from carfluent_ros.io.results import scene_line
from carfluent_ros.scene import Frame

FRAMES = sample_frames()[:75]
TRUE = {"blinker_left", "door_front_left_opening"}
STEPS = {"repeat": -1 / 15, "back": -0.2, "gap": 5.0, "hours": 7200.0, "earlier": -7200.0}
"""What each does to the clock, from then on."""
FAULTS = [*STEPS, "outlier", "zero", "loop", "lose", "freeze", "black", "resize"]


def troubled(faults):
    shift, lost = 1.8e9, 0
    for index, frame in enumerate(FRAMES):
        fault, image = faults.get(index), frame.image
        shift += STEPS.get(fault, 0)
        lost = 8 if fault == "lose" else max(lost - 1, 0)
        if fault in ("freeze", "black"):
            for _ in range(12):
                yield Frame(image * np.uint8(fault == "freeze"), frame.stamp + shift)
                shift += 1 / 15
        elif fault == "loop":
            yield from (Frame(each.image, each.stamp + shift) for each in FRAMES[:3])
        elif fault == "resize":
            image = image[::2, ::2]
        if not lost:
            odd = {"outlier": frame.stamp + shift + 9000, "zero": 0.0}
            yield Frame(image, odd.get(fault, frame.stamp + shift))


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.integers(1, 74), st.sampled_from(FAULTS), min_size=2, max_size=5))
@example({30: "repeat", 33: "back", 50: "lose", 62: "freeze"})
@example({25: "gap", 52: "black", 60: "zero", 70: "loop"})
def test_no_fault_invents_an_event_or_leaves_one_hanging(pipeline, faults):
    pipeline.reset()
    events = []
    for frame in troubled(faults):
        try:
            scene = pipeline.process(frame)
        except InputError:
            continue
        json.dumps(scene_line(scene, 0), allow_nan=False)
        assert frame.image.any() or not scene.valid
        events += scene.events
    active = Counter()
    for event in [*events, *pipeline.reset()]:
        active[event.car, event.fluent, event.onset] += 1 if event.phase == "start" else -1
        assert set(active.values()) <= {0, 1}

    assert not +active
    assert {event.fluent for event in events} <= TRUE
