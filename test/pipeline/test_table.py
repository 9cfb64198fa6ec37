import numpy as np

from carfluent_ros.pipeline.table import TrackTable
from carfluent_ros.runtime.openvino_backend import OpenVinoBackend


def make_table():
    return TrackTable(OpenVinoBackend(1), {"stage": lambda count: {"state": np.zeros((count, 2))}})


def test_a_reused_row_holds_nothing_of_its_previous_track():
    table = make_table()
    rows = table.allocate_rows(0, np.array([1]))
    columns = {name: value for name, value in vars(table).items() if isinstance(value, np.ndarray)}
    del columns["patch"]  # A new track's patch is always cropped.
    expected = {name: values[rows].copy() for name, values in columns.items()}
    for values in (*columns.values(), table.stage_states["stage"]["state"]):
        values[rows] = ~values[rows] if values.dtype == bool else 7
    table.release_rows(rows)

    assert table.allocate_rows(0, np.array([1])) == rows
    for name, values in columns.items():
        assert np.array_equal(values[rows], expected[name]), name
    assert not table.stage_states["stage"]["state"].any()


def test_growth_keeps_host_and_device_columns_and_cameras_apart():
    table = make_table()
    rows = table.allocate_rows(1, np.array([9, 4]))
    table.score[rows] = table.patch[rows, 0, 0, 0] = 9, 4
    table.store_state("stage", rows, {"state": np.array([[9, 9], [4, 4]])})

    table.allocate_rows(0, np.arange(10, 210))

    rows = table.get_rows(1)
    assert table.track_id[rows].tolist() == table.score[rows].tolist() == [4, 9]
    assert table.get_patches(rows)[:, 0, 0, 0].tolist() == [4, 9]
    assert table.stage_states["stage"]["state"][rows, 0].tolist() == [4, 9]
    assert len(table.get_rows(0)) == 200
