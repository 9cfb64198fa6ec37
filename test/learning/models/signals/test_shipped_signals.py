"""The shipped signals stage, on lamps that the tests paint."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learning.models.signals.lamp_rig import (
    AMBER,
    HATCHBACK,
    OBLIQUE_SEDAN,
    STOP_RED,
    WHITE,
    collect_fluents,
    draw_lamp,
    is_active_throughout,
    is_lit,
    load_background,
    run_signals,
)

for_each_car_and_lighting = pytest.mark.parametrize(
    ("car", "night"),
    [(car, night) for car in (HATCHBACK, OBLIQUE_SEDAN) for night in (False, True)],
    ids=["behind by day", "behind at night", "oblique by day", "oblique at night"],
)


def make_flash_painter(*lamps, colour=AMBER, span=(0.25, 0.75), **timing):
    def paint(image, stamp):
        for lamp in lamps * bool(is_lit(stamp, **timing)):
            draw_lamp(image, lamp, colour, span)

    return paint


def make_brake_painter(*lamps, start=2.0, stop=4.0):
    return make_flash_painter(
        *lamps, colour=STOP_RED, span=(0, 1), period=1e3, start=start, stop=stop
    )


def combine_painters(*painters):
    return lambda image, stamp: [paint(image, stamp) for paint in painters]


@for_each_car_and_lighting
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_blinker_is_on_the_cars_own_side(car, night, side):
    results = run_signals(make_flash_painter(getattr(car, side)), car, night=night)

    assert collect_fluents(results) == {f"blinker_{side}"}
    assert is_active_throughout(results, f"blinker_{side}", 2.5)


def test_from_ahead_the_cars_left_is_the_images_right():
    assert collect_fluents(run_signals(make_flash_painter(HATCHBACK.right), from_ahead=True)) == {
        "blinker_left"
    }


def test_the_probability_rises_at_the_first_flash_and_the_second_activates_the_blinker():
    results = {
        round(result.stamp, 1): result for result in run_signals(make_flash_painter(HATCHBACK.left))
    }

    before, first, second = (
        results[stamp].probabilities["blinker_left"] for stamp in (1.3, 1.9, 2.5)
    )
    assert before < 0.1 < 0.3 < first < 0.9 < second
    assert [results[stamp].blinker for stamp in (0.5, 1.3, 1.9, 2.5)] == [
        "unknown",
        "off",
        "unknown",
        "left",
    ]
    assert results[2.5].onsets["blinker_left"] == pytest.approx(1.5, abs=0.2)


def test_the_blinker_is_off_after_the_last_flash():
    assert run_signals(make_flash_painter(HATCHBACK.left, stop=3.5))[-1].blinker == "off"


@settings(max_examples=25)
@given(st.floats(8, 60), st.floats(0.5, 1.0), st.integers(0, 99))
def test_any_legal_rate_is_found_at_any_frame_rate_with_jitter_and_drops(fps, period, seed):
    rng, stamps = np.random.default_rng(seed), np.arange(0, 5, 1 / fps)
    stamps += rng.uniform(-0.2, 0.2, len(stamps)) / fps
    stamps = np.delete(stamps, np.s_[seed % 9 :: 11])

    results = run_signals(make_flash_painter(HATCHBACK.left, period=period), stamps=stamps)

    assert collect_fluents(results) == {"blinker_left"}
    assert is_active_throughout(results, "blinker_left", 1.9 + 2 * period)


@for_each_car_and_lighting
def test_hazards_are_never_reported_as_a_blinker(car, night):
    assert collect_fluents(
        run_signals(make_flash_painter(car.left, car.right), car, night=night)
    ) == {"hazard"}


@for_each_car_and_lighting
def test_a_red_indicator_in_the_brake_lamp_is_a_blinker(car, night):
    indicator = make_flash_painter(car.left, colour=STOP_RED, span=(0, 1))

    alone = run_signals(indicator, car, night=night)
    with_brake = run_signals(
        combine_painters(indicator, make_brake_painter(car.right, car.centre, start=1, stop=9)),
        car,
        night=night,
    )

    assert collect_fluents(alone) == {"blinker_left"}
    assert collect_fluents(with_brake) == {"blinker_left", "brake"}
    assert is_active_throughout(with_brake, "brake", 2)


@for_each_car_and_lighting
def test_a_sequential_indicator_is_a_blinker(car, night):
    def paint_sweep(image, stamp):
        if is_lit(stamp):
            draw_lamp(image, car.right, AMBER, (0, min(0.3 + 4 * ((stamp - 1.5) % 0.7), 1)))

    assert collect_fluents(run_signals(paint_sweep, car, night=night)) == {"blinker_right"}


@for_each_car_and_lighting
def test_the_doubled_rate_of_a_failed_bulb_is_a_blinker(car, night):
    results = run_signals(
        make_flash_painter(car.right, period=0.35), car, night=night, stamps=np.arange(0, 5, 1 / 30)
    )

    assert collect_fluents(results) == {"blinker_right"}


def test_with_one_lamp_hidden_hazards_never_give_a_confident_side():
    results = run_signals(
        make_flash_painter(HATCHBACK.left, HATCHBACK.right),
        get_occluders=lambda stamp: [0, 0, 100, 200],
    )

    assert max(result.probabilities["blinker_right"] for result in results) <= 0.6
    assert all(
        result.probabilities[fluent] <= 0.6 for result in results for fluent in result.onsets
    )
    assert not {"off", "left"} & {result.blinker for result in results}


def test_a_blinker_is_not_off_just_after_an_occlusion():
    results = run_signals(
        make_flash_painter(HATCHBACK.left),
        get_occluders=lambda stamp: [0, 0, 100, 200] * bool(stamp < 3),
    )

    assert {result.blinker for result in results} == {"unknown", "left"}


def test_the_blinker_is_unknown_at_a_frame_rate_too_low_to_sample_flashes():
    assert {
        result.blinker
        for result in run_signals(make_flash_painter(HATCHBACK.left), stamps=np.arange(0, 9, 0.45))
    } == {"unknown"}


def test_both_states_are_unknown_with_a_monochrome_camera():
    def convert_to_grey(image, stamp):
        image[:] = image[..., :1]

    assert {(result.blinker, result.brake) for result in run_signals(convert_to_grey)} == {
        ("unknown", "unknown")
    }


@for_each_car_and_lighting
def test_a_brake_is_distinguished_from_tail_lamps_from_onset_to_release(car, night):
    results = run_signals(make_brake_painter(car.left, car.right, car.centre), car, night=night)

    assert collect_fluents(results) == {"brake"}
    assert {result.brake for result in results if 0.5 < result.stamp < 2 or result.stamp > 4.3} == {
        "off"
    }
    assert {result.brake for result in results if 2.2 < result.stamp < 4} == {"normal"}


@for_each_car_and_lighting
def test_the_centre_lamp_shows_a_brake_that_is_on_from_the_first_frame(car, night):
    assert is_active_throughout(
        run_signals(make_brake_painter(car.left, car.right, car.centre, start=0), car, night=night),
        "brake",
        0.3,
        3.9,
    )


@for_each_car_and_lighting
def test_a_brake_is_detected_with_one_failed_lamp(car, night):
    results = run_signals(make_brake_painter(car.left, car.centre), car, night=night)

    assert collect_fluents(results) == {"brake"}
    assert is_active_throughout(results, "brake", 2.4, 3.9)


def test_the_brake_of_an_oncoming_car_is_unknown():
    assert {result.brake for result in run_signals(lambda image, stamp: None, from_ahead=True)} == {
        "unknown"
    }


@for_each_car_and_lighting
def test_the_emergency_stop_signal_is_one_strong_brake(car, night):
    signal = make_flash_painter(
        car.left, car.right, car.centre, colour=STOP_RED, span=(0, 1), period=0.25
    )

    results = run_signals(signal, car, night=night, stamps=np.arange(0, 5, 1 / 30))

    assert collect_fluents(results) == {"brake"}
    assert {result.brake for result in results if result.stamp > 2.3} == {"strong"}


@for_each_car_and_lighting
def test_two_taps_on_the_brake_are_not_hazards(car, night):
    taps = make_flash_painter(
        car.left, car.right, car.centre, colour=STOP_RED, span=(0, 1), stop=2.7
    )

    assert collect_fluents(run_signals(taps, car, night=night)) == {"brake"}


def test_a_farther_cars_blinker_in_the_corner_of_the_box_is_ignored():
    corner = make_flash_painter((178, 74, 186, 82), span=(0, 1))

    assert (
        collect_fluents(run_signals(corner, night=True, farther_boxes=[165, 55, 230, 110])) == set()
    )


def make_pwm_flicker(car):
    """91.5 Hz dimming, filmed at 15 frames a second, beats at 1.5 Hz."""

    def paint(image, stamp):
        for x1, y1, x2, y2 in (car.left, car.right) * bool(stamp * 91.5 % 1 < 0.5):
            image[y1 - 2 : y2 + 2, x1 - 2 : x2 + 2, 2] //= 3

    return paint


def make_exposure_changes(car):
    return lambda image, stamp: cv2.convertScaleAbs(image, image, 1.3 if is_lit(stamp) else 0.7)


def make_tree_shadows(car):
    def paint(image, stamp):
        y, x = np.indices(image.shape[:2])
        image[np.sin(y / 14 + np.sin(x / 25) - 9 * stamp) > 0] //= 2

    return paint


def make_specular_reflection(car):
    return make_flash_painter(car.left, colour=WHITE, span=(0.3, 0.55))


def make_wiper(car):
    def paint(image, stamp):
        x = round(200 + 260 * np.sin(4.7 * stamp))
        cv2.line(image, (x, 200), (x - 40, 0), (8, 8, 8), 22)

    return paint


def make_ego_blinker_reflection(car):
    """The reflection is proportional to the albedo, so it changes paint more than lit lamps."""
    half = np.s_[car.box[1] : car.box[3], car.box[0] : (car.box[0] + car.box[2]) // 2]

    def paint(image, stamp):
        reflection = (
            load_background(night=False)[half] * np.array([0.05, 0.35, 0.55]) * is_lit(stamp)
        )
        image[half] = np.minimum(np.hypot(image[half], reflection), 255)

    return paint


def make_adjacent_car_blinker(car):
    x, y = car.box[2] + 8, car.right[1]
    return make_flash_painter((x, y, x + 12, y + 10), span=(0, 1))


def make_single_flash(car):
    return make_flash_painter(car.left, stop=2.0)


@for_each_car_and_lighting
@pytest.mark.parametrize(
    "make_distractor",
    [
        make_pwm_flicker,
        make_exposure_changes,
        make_tree_shadows,
        make_specular_reflection,
        make_wiper,
        make_ego_blinker_reflection,
        make_adjacent_car_blinker,
        make_single_flash,
    ],
)
def test_a_distractor_activates_no_fluent(car, night, make_distractor, request):
    if make_distractor is make_wiper and night and car is OBLIQUE_SEDAN:
        reason = "the shipped model takes a wiper that reverses over a lit tail lamp for a blinker"
        request.applymarker(pytest.mark.xfail(reason=reason))
    assert collect_fluents(run_signals(make_distractor(car), car, night=night)) == set()
