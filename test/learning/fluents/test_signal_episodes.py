import numpy as np
import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.fluents.lamp_data import LampData
from carfluent_ros.learning.fluents.signal_episodes import generate_signal_episodes
from carfluent_ros.learning.fluents.tracks import SeenTrack
from carfluent_ros.learning.models.signals.feature_spec import SIGNAL_SPEC
from carfluent_ros.pipeline import TrackObservation
from carfluent_ros.resources import shipped_bundle
from carfluent_ros.runtime import bundle
from carfluent_ros.vocabulary import VIEWS, View


def make_track(frame_count):
    box = np.array([0.0, 0, 80, 60])
    constant_fields = {
        "box": box,
        "image_size": (320, 240),
        "patch": np.random.default_rng(0).integers(40, 90, (64, 64, 3), np.uint8),
        "patch_box": box,
        "view_probabilities": np.eye(len(VIEWS))[VIEWS.index(View.BACK)],
        "lamp_boxes": np.tile([[0.05, 0.4, 0.25, 0.55], [0.75, 0.4, 0.95, 0.55]], (2, 1)),
        "lamp_visible": np.array([False, False, True, True]),
        "patch_occlusion": np.zeros((16, 16)),
        "patch_background": np.zeros((16, 16)),
        "occluded_fraction": 0,
        "ego_motion": np.zeros(6),
        "parse": None,
    }
    stamps = np.arange(frame_count) / 15
    return SeenTrack([TrackObservation(stamp=stamp, **constant_fields) for stamp in stamps], [])


def generate_episodes(count):
    lamps, brakes = [
        (shipped_bundle() / name).read_bytes() for name in (bundle.LAMPS, bundle.BRAKES)
    ]
    lamp_data = LampData([], [make_track(10), make_track(25)], [])
    rng = np.random.default_rng(0)
    return generate_signal_episodes(lamp_data, lamps, brakes, count, rng, 1, lambda items, _: items)


def test_an_episode_does_not_depend_on_the_longer_ones_in_its_batch():
    (alone,) = generate_episodes(1)

    batch = generate_episodes(6)

    assert len(batch) == 6
    assert len(alone.cues) < max(len(episode.cues) for episode in batch)
    assert alone.cues.shape == (len(alone.states), len(SIGNAL_SPEC.features))
    assert any(
        np.allclose(episode.cues, alone.cues, atol=1e-4)
        for episode in batch
        if len(episode.cues) == len(alone.cues)
    )
