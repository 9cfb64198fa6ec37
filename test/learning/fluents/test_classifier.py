import numpy as np
import pytest

pytest.importorskip("sklearn")

from carfluent_ros.classifier.features import Feature, Fusion
from carfluent_ros.classifier.model import VLAD_FEATURES, Classifier
from carfluent_ros.errors import InputError
from carfluent_ros.learning.fluents.classifier import fit_classifier
from carfluent_ros.vocabulary import PAPER_FLUENTS

MEANS = np.random.default_rng(0).normal(size=(17, 60))
SHARED_ROWS = np.random.default_rng(1).normal(size=(400, 60))
"""As in real clips, all classes have the same clusters of rows, with small offsets by class."""


def make_labelled_descriptions(rng, count_per_class):
    def make_description(mean):
        rows = {feature: rng.normal(SHARED_ROWS + 0.2 * mean, 0.2) for feature in VLAD_FEATURES}
        vectors = {feature: rng.normal(mean, 0.5) for feature in (Feature.CNN, Feature.STREAMING)}
        return rows | vectors

    return [
        (make_description(mean), fluent)
        for mean, fluent in zip(MEANS, [*PAPER_FLUENTS, None], strict=True)
        for _ in range(count_per_class)
    ]


def test_every_fusion_classifies_new_clips_after_serialisation():
    rng = np.random.default_rng(1)
    fitted = fit_classifier(make_labelled_descriptions(rng, 8))
    classifier = Classifier.from_bytes(fitted.to_bytes())
    *positives, (negative, _) = make_labelled_descriptions(rng, 1)

    assert classifier.vlads[Feature.TPS].centres.shape == (256, 53)
    for fusion in Fusion:
        for positive, fluent in positives:
            best = classifier.predict_fluents({1: negative, 2: positive}, fusion)[0]
            assert (best.track_id, best.fluent) == (2, fluent), fusion


def test_error_names_the_fluent_that_has_no_clip():
    with pytest.raises(InputError, match="hood_opening"):
        fit_classifier(make_labelled_descriptions(np.random.default_rng(1), 1)[1:])
