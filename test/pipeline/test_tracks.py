"""The tracker on a synthetic car, with scripted detections. It needs no weights."""

import functools
import itertools

import numpy as np
import pytest
from builders import texture

from carfluent_ros.detection.detections import Detections
from carfluent_ros.ops import boxes
from carfluent_ros.pipeline import tracks
from carfluent_ros.pipeline.batch import Batch
from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime.backend import Graph
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.runtime.stage import Stage
from carfluent_ros.scene import Frame
from carfluent_ros.settings import Settings

RNG = np.random.default_rng(0)
ROAD = texture(RNG, 640, 240)
CAR = texture(RNG, 90, 70)
OCCLUDER = texture(RNG, 640, 240)
BACKEND = OpenVinoBackend(threads=1)


@functools.cache
def load_flow_stage():
    onnx = (shipped_bundle() / "patch_flow.onnx").read_bytes()
    return Stage(BACKEND, [Graph(onnx, force_fp32=True)], (1,))


def track_car(*, fps, occlusion=(9, 9), score=0.9, is_low_rate=False, jitter_px=0, speed=60):
    """Yield the stamp, the car's box, the table and its active rows. A third of frames detect."""
    table = TrackTable(BACKEND, {})
    camera = CameraState(0)
    track_ids = itertools.count(1)
    rng = np.random.default_rng(0)
    for index in range(5 * fps):
        stamp = index / fps
        x = 40 + round(speed * stamp)
        is_visible = not occlusion[0] <= stamp < occlusion[1]
        image = (ROAD if is_visible else OCCLUDER).copy()
        if is_visible:
            image[90:160, x : x + 90] = CAR[:, : max(640 - x, 0)]
        box = np.array([x, 90.0, x + 90, 160])
        context = FrameContext.from_frame(Frame(image, stamp), camera)
        camera.last_stamp = stamp
        camera.image_size = context.image.size
        camera.patch_rate.advance(stamp, 0.045)
        table.is_low_rate[:] = is_low_rate
        batch = Batch(table, [context])
        prediction = tracks.predict_tracks(batch, load_flow_stage())
        tracks.correct_with_flow(batch, prediction, prediction.flow_outputs)
        tracks.release_departed_tracks(batch)
        if index % 3 == 0:
            noisy_box = box + rng.normal(0, jitter_px, (1, 4))
            detections = Detections(noisy_box, np.array([score]), np.eye(1, 3))
            detections = detections[np.arange(int(is_visible and x < 550))]
            tracks.correct_with_detections(table, context, detections, Settings(), track_ids)
        batch = Batch(table, [context])
        tracks.crop_patches(batch)
        table.is_reported[batch.rows] = batch.is_active
        yield stamp, box, table, batch.rows[batch.is_active]


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize("is_low_rate", [False, True])
def test_flow_moves_the_box_between_detections(fps, is_low_rate):
    for stamp, box, table, rows in track_car(fps=fps, is_low_rate=is_low_rate):
        if stamp > 0.4:
            assert table.track_id[rows].tolist() == [1]
            assert boxes.compute_iou(table.box[rows[0]], box) > 0.93


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize(("occlusion", "last_id"), [((1.5, 2.3), 1), ((1.5, 3.5), 2)])
def test_an_id_outlasts_an_occlusion_by_seconds_not_frames(fps, occlusion, last_id):
    ids = {
        stamp: table.track_id[rows].tolist()
        for stamp, _, table, rows in track_car(fps=fps, occlusion=occlusion)
    }

    assert (ids[1.0], ids[2.2], ids[4.5]) == ([1], [], [last_id])


def test_weak_detections_start_no_track():
    assert not any(len(table.get_rows(0)) for _, _, table, _ in track_car(fps=10, score=0.5))


@pytest.mark.parametrize(("score", "first_stamp"), [(0.9, 0.3), (0.99, 0)])
def test_only_a_confident_first_detection_is_reported_at_once(score, first_stamp):
    stamps = [stamp for stamp, _, _, rows in track_car(fps=10, score=score) if len(rows)]

    assert stamps[0] == first_stamp


def test_a_track_that_leaves_the_image_is_released_before_its_timeout():
    row_counts = {
        stamp: len(table.get_rows(0)) for stamp, _, table, _ in track_car(fps=10, speed=120)
    }

    assert (row_counts[4.2], row_counts[4.9]) == (1, 0)


def test_detector_jitter_does_not_shake_the_patch():
    errors = np.array(
        [
            (table.box[rows[0]] - box, table.patch_box[rows[0]] - box)
            for stamp, box, table, rows in track_car(fps=15, jitter_px=3)
            if stamp > 1
        ]
    )

    box_shake, patch_shake = np.diff(errors, axis=0).std(axis=(0, 2))
    assert errors[:, 0].std() < 0.8 * 3
    assert patch_shake < 0.3 * box_shake


@pytest.mark.parametrize(
    ("fps", "is_low_rate", "patches_per_s"),
    [(10, True, 10), (15, True, 7.5), (25, True, 6.25), (30, True, 7.5), (30, False, 15)],
)
def test_the_rate_of_new_patches(fps, is_low_rate, patches_per_s):
    is_new = [
        table.patch_stamp[rows[0]] == stamp
        for stamp, _, table, rows in track_car(fps=fps, is_low_rate=is_low_rate)
        if stamp >= 1
    ]

    assert np.mean(is_new) * fps == pytest.approx(patches_per_s, abs=0.2)
