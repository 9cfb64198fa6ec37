"""Runs the shipped signals stage on the sample clip's two cars, with lamps that a test paints.

It shares no code with the lamp painter that training uses.
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
from builders import sample_frames

from carfluent_ros.imaging.patches import crop_patch, get_patch_window
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.ops import boxes
from carfluent_ros.ops.coverage import rasterize_boxes
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.bundle import Bundle
from carfluent_ros.runtime.graphs import load_stage
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.vocabulary import SIGNALS, VIEWS, Blinker, Brake, Fluent, View

AMBER = (30, 175, 255)
STOP_RED = (70, 70, 255)
TAIL_RED = (15, 15, 150)
WHITE = (255, 255, 255)
FLUENTS = (*SIGNALS, Fluent.BRAKE)
OUTPUT_NAMES = (
    "blinker_state",
    "brake_state",
    "fluent_active",
    "fluent_ages",
    "fluent_probabilities",
)


@dataclass(frozen=True)
class CarRear:
    """The pixel boxes of a car and of its left, right and centre lamp."""

    box: tuple
    left: tuple
    right: tuple
    centre: tuple
    view: View


HATCHBACK = CarRear(
    (31, 55, 187, 178), (42, 91, 72, 103), (144, 91, 174, 103), (96, 63, 120, 67), View.BACK
)
OBLIQUE_SEDAN = CarRear(
    (223, 52, 352, 133), (257, 85, 285, 98), (328, 85, 351, 98), (292, 69, 310, 73), View.BACK_LEFT
)


@dataclass(frozen=True)
class FrameResult:
    stamp: float
    blinker: Blinker
    brake: Brake
    onsets: dict
    """The onset stamp of each active fluent."""
    probabilities: dict


@functools.cache
def load_background(night):
    image = sample_frames()[7].image[200:400, 320:720]
    return image // 4 if night else image


@functools.cache
def load_signals_stage():
    """Return the stage and its minimum interval in seconds."""
    model = Bundle.load(shipped_bundle())
    spec = model.stages.signals
    return load_stage(model, spec, OpenVinoBackend(1), (1,)), spec.min_interval_s


def draw_lamp(image, lamp, colour, span=(0, 1)):
    """Light the fractions `span` of the width of the box `lamp`, with some bloom."""
    x1, y1, x2, y2 = lamp
    layer = np.zeros_like(image)
    layer[y1:y2, round(x1 + span[0] * (x2 - x1)) : round(x1 + span[1] * (x2 - x1))] = colour
    np.maximum(image, layer, out=image)
    cv2.addWeighted(image, 1, cv2.blur(layer, (9, 9)), 0.3, 0, dst=image)


def is_lit(stamp, *, period=0.7, start=1.5, stop=99.0):
    return start <= stamp < stop and (stamp - start) % period < period / 2


def compute_coverage(patch_box, other_boxes):
    others = np.reshape(other_boxes, (-1, 4)).astype(float)
    selected = np.ones((1, len(others)), bool)
    return rasterize_boxes(get_patch_window(patch_box[None]), others, selected)[0]


def run_signals(
    paint,
    car=HATCHBACK,
    *,
    night=False,
    stamps=None,
    get_occluders=lambda stamp: [],
    from_ahead=False,
    farther_boxes=(),
):
    """Return one result per stamp. `paint(image, stamp)` edits each frame.

    At night the tail lamps are on.
    """
    stage, min_interval_s = load_signals_stage()
    state = stage.allocate_state(1)
    rng = np.random.default_rng(0)
    box = np.array(car.box, float)
    constant_inputs = {
        "box": box,
        "view_probabilities": [view is (View.FRONT if from_ahead else car.view) for view in VIEWS],
        "lamp_boxes": boxes.normalize(np.array([car.right, car.left, car.left, car.right]), box),
        "lamp_visible": np.repeat([from_ahead, not from_ahead], 2),
    }
    results = []
    onsets = {}
    last_run_stamp = None
    for stamp in np.arange(0, 6, 1 / 15) if stamps is None else stamps:
        patch_box = box + rng.normal(0, 0.3, 4)
        if last_run_stamp is None or stamp - last_run_stamp >= min_interval_s:
            image = load_background(night).copy()
            for lamp in (car.left, car.right) * night:
                draw_lamp(image, lamp, TAIL_RED)
            paint(image, stamp)
            row = constant_inputs | {
                "elapsed": 0 if last_run_stamp is None else stamp - last_run_stamp,
                "patch_occlusion": compute_coverage(patch_box, get_occluders(stamp)),
                "patch_background": compute_coverage(patch_box, farther_boxes),
            }
            inputs = {name: np.array([values], np.float32) for name, values in row.items()}
            inputs["patch"] = crop_patch(Pyramid(image), patch_box)[None]
            result = stage.run(inputs, OUTPUT_NAMES, state, np.array([0]))
            state = result.state
            outputs = {name: values[0] for name, values in result.outputs.items()}
            last_run_stamp = stamp
        onsets = {
            fluent: onsets.get(fluent, stamp - outputs["fluent_ages"][index])
            for index, fluent in enumerate(FLUENTS)
            if outputs["fluent_active"][index]
        }
        blinker = tuple(Blinker)[int(outputs["blinker_state"])]
        brake = tuple(Brake)[int(outputs["brake_state"])]
        probabilities = dict(zip(FLUENTS, outputs["fluent_probabilities"], strict=True))
        results.append(FrameResult(stamp, blinker, brake, onsets, probabilities))
    return results


def collect_fluents(results):
    return {fluent for result in results for fluent in result.onsets}


def is_active_throughout(results, fluent, start, end=99):
    """Whether `fluent` is active in every frame from `start` to `end`; there must be one."""
    interval = [result for result in results if start <= result.stamp <= end]
    assert interval, f"no frame has a stamp from {start} s to {end} s"
    return all(fluent in result.onsets for result in interval)
