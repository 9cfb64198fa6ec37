import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.hysteresis import clamp_onset_age, update_trigger


def run_trigger(active, probabilities, **options):
    tensors = {name: torch.tensor(values).float() for name, values in options.items()}
    thresholds = {"start_threshold": 0.75, "stop_threshold": 0.25}
    return update_trigger(
        torch.tensor(active).float(), torch.tensor(probabilities), **(thresholds | tensors)
    ).tolist()


def test_fluent_is_active_from_the_start_threshold_until_the_stop_threshold():
    active = [0]
    history = []
    for probability in (0.5, 0.74, 0.75, 0.5, 0.26, 0.25, 0.5):
        active = run_trigger(active, [probability])
        history += active

    assert history == [0, 0, 1, 1, 1, 0, 0]


def test_active_fluent_blocks_another_until_it_stops():
    assert run_trigger([1, 0], [0.3, 0.7], start_threshold=0.6) == [1, 0]
    assert run_trigger([1, 0], [0.2, 0.8]) == [0, 1]


def test_only_the_first_of_tied_fluents_starts():
    assert run_trigger([0, 0], [0.5, 0.5], start_threshold=0.5) == [1, 0]


def test_may_start_prevents_a_start_but_ends_nothing():
    active = run_trigger([[0], [0], [1]], [[0.9]] * 3, may_start=[[1], [0], [0]])

    assert active == [[1], [0], [1]]


def test_second_most_probable_fluent_does_not_start_in_place_of_a_vetoed_one():
    assert run_trigger([0, 0], [0.55, 0.45], start_threshold=0.4, may_start=[0, 1]) == [0, 0]


def test_may_stop_holds_an_active_fluent_but_starts_nothing():
    active = run_trigger([[1, 0], [1, 0], [0, 0]], [[0.1, 0.1]] * 3, may_stop=[[1], [0], [0]])

    assert active == [[0, 0], [1, 0], [0, 0]]


def test_each_row_has_its_own_start_threshold():
    assert run_trigger([[0], [0]], [[0.6], [0.6]], start_threshold=[[0.8], [0.5]]) == [[0], [1]]


def test_onset_is_neither_in_the_future_nor_before_the_first_update():
    ages = clamp_onset_age(torch.tensor([-1.0, 0.5, 3.0]), torch.tensor(2.0))

    assert ages.tolist() == [0, 0.5, 2]
