from dataclasses import replace

import pytest

torch = pytest.importorskip("torch")

from gru_graphs import load_shipped_weights

from carfluent_ros.learning.models.manoeuvre_features import MANOEUVRE_SPEC
from carfluent_ros.learning.models.panels.features import PANEL_SPEC
from carfluent_ros.learning.models.sequence import FeatureSpec, GruWeights, SequenceClassifier
from carfluent_ros.learning.models.signals.feature_spec import SIGNAL_SPEC

SPEC = FeatureSpec(
    "toy",
    ("size", "offset", "port", "starboard"),
    (("none", "to_port", "to_starboard"), ("off", "on")),
    hidden_size=5,
    swapped_features=(("port", "starboard"),),
    negated_features=("offset",),
    swapped_classes=(("to_port", "to_starboard"),),
)
SHIPPED_SPECS = (SIGNAL_SPEC, PANEL_SPEC, MANOEUVRE_SPEC)


def test_step_equals_the_mean_of_torch_gru_on_the_features_and_on_their_flip():
    torch.manual_seed(0)
    embedding = torch.nn.Linear(4, 5)
    gru = torch.nn.GRU(5, 5)
    output = torch.nn.Linear(5, 7)
    features = torch.randn(9, 3, 4)
    flipped = features[..., [0, 1, 3, 2]] * torch.tensor([1, -1, 1, 1])
    plain_outputs = output(gru(embedding(features).relu())[0])
    flipped_outputs = output(gru(embedding(flipped).relu())[0])
    expected = (plain_outputs + flipped_outputs[..., [0, 2, 1, 3, 4, 5, 6]]) / 2
    tensors = {
        "toy.embed": embedding.weight.T,
        "toy.embed_bias": embedding.bias,
        "toy.input": gru.weight_ih_l0.T,
        "toy.input_bias": gru.bias_ih_l0,
        "toy.hidden": gru.weight_hh_l0.T,
        "toy.hidden_bias": gru.bias_hh_l0,
        "toy.output": output.weight.T,
        "toy.output_bias": output.bias,
    }
    classifier = SequenceClassifier(SPEC, GruWeights.from_tensors(tensors, "toy"))

    hidden = torch.zeros(3, 10)
    for step_features, step_expected in zip(features, expected, strict=True):
        hidden, (first, second) = classifier.step(step_features, hidden)
        outputs = torch.cat([first.logits, first.age, second.logits, second.age], dim=1)
        torch.testing.assert_close(outputs, step_expected)


@pytest.mark.parametrize("spec", SHIPPED_SPECS, ids=lambda spec: spec.name)
def test_flipped_features_give_flipped_outputs_with_any_weights(spec):
    torch.manual_seed(0)
    tensors = {key: 0.3 * torch.randn(shape) for key, shape in spec.get_weight_shapes().items()}
    classifier = SequenceClassifier(spec, GruWeights.from_tensors(tensors, spec.name))

    hidden = torch.zeros(2, 2 * spec.hidden_size)
    for features in torch.randn(10, len(spec.features)):
        both = torch.stack([features, features @ spec.build_feature_flip_matrix()])
        hidden, heads = classifier.step(both, hidden)
        plain, flipped = torch.cat([values for head in heads for values in head], dim=1)
        torch.testing.assert_close(plain @ spec.build_output_flip_matrix(), flipped)


def list_flip_relation(matrix):
    """Return the index pairs that `matrix` swaps, and the indices that it negates."""
    entries = matrix.nonzero().tolist()
    swapped = [(row, column) for row, column in entries if row < column]
    return swapped, [row for row, column in entries if matrix[row, column] < 0]


@pytest.mark.parametrize(
    ("spec", "swapped_features", "negated_features", "swapped_outputs"),
    [
        (SIGNAL_SPEC, [(index, index + 22) for index in range(10, 32)], [], [(1, 2)]),
        (PANEL_SPEC, [(2, 3), (4, 5), (18, 20), (23, 25), (31, 33), (36, 38)], [8, 27, 40], []),
        (MANOEUVRE_SPEC, [(21, 22)], [1, 2, 3, 4, 5, 11, 13], [(1, 2), (3, 4)]),
    ],
    ids=[spec.name for spec in SHIPPED_SPECS],
)
def test_flip_relation_is_that_of_the_shipped_weights(
    spec, swapped_features, negated_features, swapped_outputs
):
    feature_relation = list_flip_relation(spec.build_feature_flip_matrix())

    assert feature_relation == (swapped_features, negated_features)
    assert list_flip_relation(spec.build_output_flip_matrix()) == (swapped_outputs, [])


def test_specs_give_the_keys_and_shapes_of_the_shipped_file():
    shapes = {}
    for spec in SHIPPED_SPECS:
        shapes |= spec.get_weight_shapes()

    assert shapes == {key: values.shape for key, values in load_shipped_weights().items()}


def test_flip_relation_with_an_unknown_name_is_rejected():
    with pytest.raises(ValueError, match="ofset"):
        replace(SPEC, negated_features=("ofset",)).build_feature_flip_matrix()
