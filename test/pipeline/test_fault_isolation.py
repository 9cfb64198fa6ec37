"""An exception in one camera's frame resets that camera alone."""

import functools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from builders import sample_frames

from carfluent_ros.imaging import pyramid
from carfluent_ros.imaging.health import ImageMonitor
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend

FRAMES = sample_frames()[:37]
FAULT_INDEX = 33
"""A keyframe, on which the sample's blinker is active."""
FAULTY_WIDTH = 958


def get_frames(index):
    frame = FRAMES[index]
    return {"good": frame, "faulty": replace(frame, image=frame.image[:, :FAULTY_WIDTH])}


def inject_fault(owner, name, is_faulty):
    original = getattr(owner, name)

    def call_unless_faulty(*arguments):
        if is_faulty(*arguments):
            raise RuntimeError("injected")
        return original(*arguments)

    return mock.patch.object(owner, name, call_unless_faulty)


def has_faulty_image(images):
    return any(image.size[0] == FAULTY_WIDTH for image in images)


FAULTS = {
    "image health": (ImageMonitor, "update", lambda _, image, __: image.shape[1] == FAULTY_WIDTH),
    "detector": (OpenVinoBackend, "letterbox", lambda _, images, *__: has_faulty_image(images)),
    "parse": (
        pyramid,
        "resample_window",
        lambda image, _, __, out: image.shape[1] == FAULTY_WIDTH and out.shape[:2] != (64, 64),
    ),
}


@functools.cache
def get_undisturbed_cars(pipeline):
    pipeline.reset()
    scenes = [pipeline.process_together(get_frames(index))["good"] for index in range(len(FRAMES))]
    pipeline.reset()
    return [scene.cars for scene in scenes[FAULT_INDEX:]]


@pytest.mark.parametrize("fault", FAULTS)
def test_the_other_camera_continues_and_the_faulty_ones_fluents_end(pipeline, fault):
    expected = get_undisturbed_cars(pipeline)
    before = [pipeline.process_together(get_frames(index)) for index in range(FAULT_INDEX)][-1]
    errors = []

    with inject_fault(*FAULTS[fault]):
        steps = [pipeline.process_together(get_frames(FAULT_INDEX), lambda *e: errors.append(e))]
    steps += [pipeline.process_together(get_frames(i)) for i in range(FAULT_INDEX + 1, len(FRAMES))]

    assert [(name, str(error)) for name, error in errors] == [("faulty", "injected")]
    assert list(steps[0]) == ["good"]
    for scenes, cars in zip(steps, expected, strict=True):
        assert not scenes["good"].events
        assert [car.id for car in scenes["good"].cars] == [car.id for car in before["good"].cars]
        assert np.allclose([car.box for car in scenes["good"].cars], [car.box for car in cars])
        assert [car.blinker for car in scenes["good"].cars] == [car.blinker for car in cars]
    restarted = steps[1]["faulty"]
    assert [(event.fluent, event.reason) for event in restarted.events] == [
        ("blinker_left", "reset")
    ]
    assert not {car.id for car in restarted.cars} & {car.id for car in before["faulty"].cars}


def test_without_a_handler_it_is_raised_and_the_other_camera_loses_no_event(pipeline):
    for index in range(FAULT_INDEX):
        with inject_fault(*FAULTS["image health"]), pytest.raises(RuntimeError, match="injected"):
            pipeline.process_together(get_frames(index))

    events = pipeline.process_together(get_frames(FAULT_INDEX))["good"].events

    assert [(event.fluent, event.phase) for event in events] == [("blinker_left", "start")]
