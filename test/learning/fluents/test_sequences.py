import numpy as np
import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.fit import fit
from carfluent_ros.learning.fluents.sequences import RATES, Episode, SequenceModel, sequence_losses
from carfluent_ros.learning.models.sequence import FeatureSpec, GruWeights, SequenceClassifier


def test_stored_weights_compute_what_the_torch_layers_do():
    torch.manual_seed(0)
    spec = FeatureSpec("toy", ("a", "b", "c"), (("off", "on"),), hidden_size=12)
    model = SequenceModel(spec)
    features = torch.randn(9, 2, 3)
    expected = model.output(model.gru(model.embed(features).relu())[0])
    tensors = model.get_weights().to_tensors("toy")
    classifier = SequenceClassifier(spec, GruWeights.from_tensors(tensors, "toy"))

    assert {key: values.shape for key, values in tensors.items()} == spec.get_weight_shapes()
    torch.testing.assert_close(torch.cat(model(features)[0], dim=2), expected)
    hidden = torch.zeros(2, 24)
    for step_features, step_expected in zip(features, expected, strict=True):
        hidden, (output,) = classifier.step(step_features, hidden)
        torch.testing.assert_close(torch.cat(output, dim=1), step_expected)


def test_training_learns_the_side_and_the_age_of_an_impulse(tmp_path):
    spec = FeatureSpec(
        "toy",
        ("impulse",),
        (("none", "left", "right"),),
        hidden_size=16,
        negated_features=("impulse",),
        swapped_classes=(("left", "right"),),
    )
    stamps = np.arange(12) / 10

    def draw_episode(rng):
        features = np.zeros((12, 1))
        onset_index = rng.integers(2, 10)
        features[onset_index] = -1  # Always to the left: the right is learned from the flip.
        return Episode.timed(features, (np.arange(12) >= onset_index).astype(int)[:, None], stamps)

    torch.manual_seed(0)
    model = SequenceModel(spec)
    losses = sequence_losses(model, draw_episode)
    list(fit(model, losses, RATES, steps=400, checkpoint=tmp_path / "run"))

    (output,) = model(torch.tensor([0.0, 0, 0, 1, 0, 0, 0, 0])[:, None, None])

    assert output.logits[-1, 0].softmax(dim=0)[2] > 0.9
    assert output.age[-1].item() == pytest.approx(0.4, abs=0.1)
