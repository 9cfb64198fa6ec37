import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.models.signals.brake_gate import select_brake_logit, update_brake_gate
from carfluent_ros.vocabulary import VIEWS, View


def run_gate(views, vehicle_logits=(0, -5, -5), network_logit=5.0, height=60.0):
    """Return the frames on which the network ran, and every frame's logit, at 10 Hz."""
    timer = torch.zeros(1)
    logit = torch.zeros(1)
    network_frames = []
    logits = []
    for frame, view in enumerate(views):
        gate = update_brake_gate(
            previous_timer=timer,
            previous_logit=logit,
            vehicle_logits=torch.tensor([vehicle_logits]).float(),
            view_probabilities=torch.eye(len(VIEWS))[[VIEWS.index(view)]],
            box=torch.tensor([[0, 10, 80, 10 + height]]),
            elapsed=torch.tensor([0.1 * (frame > 0)]),
        )
        output = torch.tensor([[network_logit if gate.needs_network else 99.0]])
        logit = select_brake_logit(gate.needs_network, output, gate.cached_logit)
        timer = gate.timer
        network_frames += [frame] * int(gate.needs_network)
        logits.append(logit.item())
    return network_frames, logits


@pytest.mark.parametrize(
    ("arguments", "interval_frames"),
    [
        ({}, 3),
        ({"vehicle_logits": (4, -5, -5)}, 6),
        ({"vehicle_logits": (-4, -5, -5), "network_logit": -5.0}, 6),
        ({"vehicle_logits": (-4, -5, -5)}, 3),
        ({"vehicle_logits": (4, 0, -5)}, 1),
        ({"vehicle_logits": (4, -5, 0)}, 1),
        ({"vehicle_logits": (4, 0, -5), "height": 29.0}, 15),
    ],
)
def test_the_interval_depends_on_agreement_transitions_and_height(arguments, interval_frames):
    network_frames, logits = run_gate([View.BACK] * 20, **arguments)

    assert network_frames == list(range(0, 20, interval_frames))
    assert set(logits) == {arguments.get("network_logit", 5)}


def test_a_view_without_the_rear_resets_the_logit_and_the_timer():
    assert run_gate([View.BACK, View.LEFT, View.BACK]) == ([0, 2], [5, -6, 5])
