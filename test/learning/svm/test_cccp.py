"""Graph training end to end, on synthetic crops whose door is a coloured square."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from carfluent_ros.aog.crop import CROP_SIZE, GRID_SIZE
from carfluent_ros.io.labels import CarLabel, PartLabel
from carfluent_ros.learning.ablation import Piece
from carfluent_ros.learning.car_samples import Sample
from carfluent_ros.learning.models.aog.propagation import compute_tree_beliefs
from carfluent_ros.learning.models.aog.proposals import compute_proposals
from carfluent_ros.learning.models.aog.structure import PROPOSAL_STATUS
from carfluent_ros.learning.svm.cccp import train_graph
from carfluent_ros.learning.svm.dataset import SvmDataset, extract_features
from carfluent_ros.learning.svm.templates import initialize_graph
from carfluent_ros.vocabulary import PARTS, VIEWS, Part

DOOR = Part.DOOR_FRONT_LEFT


def extract_colours(image):
    cells = cv2.blur(cv2.resize(image, GRID_SIZE, interpolation=cv2.INTER_AREA), (3, 3))
    return np.ascontiguousarray(cells.transpose(2, 0, 1) / np.float32(25))


def make_sample(rng, is_open, view):
    """Blue for a back; the door is red when open and green when closed, at a random position."""
    image = rng.integers(0, 40, (*CROP_SIZE[::-1], 3), np.uint8)
    image[60:90, 70:90, 0] += np.uint8(200 * (view == "back") + 60 * (view == "left"))
    x, y = rng.integers((20, 50), (36, 66))
    image[y : y + 16, x : x + 16, 2 if is_open else 1] += 200
    box = np.array([x, y, x + 16, y + 16]) / (CROP_SIZE * 2)
    parts = {DOOR: PartLabel(status="open" if is_open else "closed", box=box.tolist())}
    return Sample(
        image, CarLabel(box=(0.25, 0.21, 0.75, 0.95), view=view, parts=parts), rendered=True
    )


def make_samples(seed, count):
    rng = np.random.default_rng(seed)
    return [make_sample(rng, index % 2, ("back", "left")[index // 2 % 2]) for index in range(count)]


def ignore_progress(items, _):
    return items


def compute_accuracy(weights):
    samples = make_samples(1, 40)
    tree = compute_proposals(weights, extract_features(extract_colours, samples)).tree
    beliefs = compute_tree_beliefs(tree)
    door = PARTS.index(DOOR)
    is_correct = []
    for row, sample in enumerate(samples):
        label = sample.car.parts[DOOR]
        proposal = beliefs.parts[row, door].argmax()
        expected_cell = np.array(label.box[:2]) * GRID_SIZE + 1.5
        is_correct.append(
            VIEWS[tree.views[row, beliefs.body[row].argmax()]] == sample.car.view
            and PROPOSAL_STATUS[proposal].item() == (label.status == "open")
            and np.abs(tree.cells[row, door, proposal].numpy() - expected_cell).max() < 2
        )
    return np.mean(is_correct)


@pytest.fixture(scope="module")
def dataset():
    track = [(index / 10, sample) for index, sample in enumerate(make_samples(2, 24)[::4])]
    return SvmDataset(extract_colours, make_samples(0, 80), [track], cost=0.05)


@pytest.fixture(scope="module")
def initial(dataset):
    return initialize_graph(dataset, ignore_progress)


def test_it_learns_view_position_and_status_even_from_zeroed_templates(dataset, initial, tmp_path):
    zeroed = replace(
        initial,
        part_templates=0 * initial.part_templates,
        view_templates=0 * initial.view_templates,
    )

    trained = train_graph(zeroed, dataset, tmp_path / "state", ignore_progress)

    assert compute_accuracy(zeroed) < 0.3
    assert compute_accuracy(initial) > 0.7
    assert compute_accuracy(trained) > 0.9
    for name in ("deformation", "part_bias", "motion"):
        assert not np.array_equal(getattr(trained, name), getattr(zeroed, name)), name
    assert trained.deformation[..., 1::2].min() > 0


def test_an_interrupted_run_resumes_to_the_same_weights(dataset, initial, tmp_path):
    def interrupt_round_two(items, description):
        if description.endswith("2"):
            raise KeyboardInterrupt
        return items

    with pytest.raises(KeyboardInterrupt):
        train_graph(initial, dataset, tmp_path / "a", interrupt_round_two)
    rounds = []

    resumed = train_graph(
        initial, dataset, tmp_path / "a", lambda items, name: rounds.append(name) or items
    )

    assert rounds == ["graph, round 2", "graph, round 3"]
    expected = train_graph(initial, dataset, tmp_path / "b", ignore_progress)
    assert np.array_equal(resumed.part_templates, expected.part_templates)


def test_ablated_weights_stay_fixed(dataset, initial, tmp_path):
    without = frozenset({Piece.MOTION, Piece.DEFORMATION})

    trained = train_graph(
        initial, replace(dataset, without=without), tmp_path / "state", ignore_progress
    )

    assert not trained.motion.any()
    assert np.all(trained.deformation.numpy() == (0, 1, 0, 1))
