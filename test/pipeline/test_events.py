"""Events from fluent columns. It needs no weights."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from carfluent_ros.fluents.events import FLUENTS
from carfluent_ros.pipeline.batch import Batch
from carfluent_ros.pipeline.camera import CameraState
from carfluent_ros.pipeline.events import release_tracks, update_events
from carfluent_ros.pipeline.frames import FrameContext
from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend
from carfluent_ros.scene import Frame
from carfluent_ros.vocabulary import EndReason, Fluent

BACKEND = OpenVinoBackend(threads=1)


class ScriptedTrack:
    def __init__(self):
        self.table = TrackTable(BACKEND, {})
        self.camera = CameraState(0)
        self.rows = self.table.allocate_rows(0, np.array([7]))

    def update(self, fluents, *, onset=1.0, is_observable=True, state="reported"):
        """`state` is `reported`, `lost` (retained but undetected) or `rejected` (no vehicle)."""
        table = self.table
        table.fluent_active[self.rows] = [fluent in fluents for fluent in FLUENTS]
        table.fluent_probabilities[self.rows] = 0.9
        table.fluent_onsets[self.rows] = onset
        table.fluent_observable[self.rows] = is_observable
        table.is_confirmed[self.rows] = True
        table.is_detected[self.rows] = state != "lost"
        table.is_reported[self.rows] = state == "reported"
        context = FrameContext.from_frame(Frame(np.zeros((1, 1, 3), np.uint8), 9), self.camera)
        update_events(Batch(table, [context]))
        return self.camera.take_events()

    def release(self, reason):
        release_tracks(self.table, self.camera, self.rows, reason)
        return self.camera.take_events()


def describe_events(events):
    return [(event.car, event.fluent, event.phase, event.onset, event.reason) for event in events]


def test_an_end_precedes_a_start_and_repeats_its_own_onset():
    track = ScriptedTrack()
    track.update({Fluent.BLINKER_LEFT}, onset=1)

    assert track.update({Fluent.BLINKER_LEFT}, onset=2) == ()
    assert describe_events(track.update({Fluent.HAZARD}, onset=3)) == [
        (7, "blinker_left", "end", 1, "finished"),
        (7, "hazard", "start", 3, None),
    ]


def test_a_fluent_that_cannot_be_observed_has_not_finished():
    for options in ({"is_observable": False}, {"state": "rejected"}):
        track = ScriptedTrack()
        track.update({Fluent.BRAKE})

        assert [event.reason for event in track.update(set(), **options)] == ["track_lost"]


def test_a_lost_tracks_fluents_neither_start_nor_end_until_it_is_released():
    track = ScriptedTrack()
    track.update({Fluent.BRAKE})

    assert track.update({Fluent.HAZARD}, state="lost") == ()
    assert describe_events(track.release(EndReason.TRACK_LOST)) == [
        (7, "brake", "end", 1, "track_lost")
    ]


@given(
    st.lists(
        st.tuples(
            st.sets(st.sampled_from(FLUENTS[-3:])),
            st.sampled_from(["reported", "reported", "lost", "rejected"]),
        ),
        min_size=1,
    )
)
def test_every_start_gets_exactly_one_end(script):
    track = ScriptedTrack()
    events = list(track.update({Fluent.BRAKE}, onset=-1))
    for index, (fluents, state) in enumerate(script):
        events += track.update(fluents, onset=index, state=state)
    events += track.release(EndReason.RESET)

    balance = Counter()
    for event in events:
        balance[event.fluent, event.onset] += 1 if event.phase == "start" else -1
        assert set(balance.values()) <= {0, 1}
    assert set(balance.values()) == {0}
