"""Fitting the clip classifier."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from carfluent_ros.arrays import Floats
from carfluent_ros.classifier.describe import Description
from carfluent_ros.classifier.features import Feature, Fusion
from carfluent_ros.classifier.model import Classifier, Vlad, encode_description, fuse_vectors
from carfluent_ros.errors import InputError
from carfluent_ros.vocabulary import PAPER_FLUENTS, Fluent

_SIZES = {Feature.TPS: (53, 256), Feature.TRAJECTORIES: (14, 128)}
"""Dimensions after PCA, and centres. TPS has the paper's."""
_MOST_ROWS = 60_000
_COST = 3.0


def fit_classifier(cars: list[tuple[Description, Fluent | None]]) -> Classifier:
    """Cars that do none of the sixteen are negatives for all the SVMs."""
    if missing := [each for each in PAPER_FLUENTS if each not in {fluent for _, fluent in cars}]:
        raise InputError(f"no car in the clips was seen at {missing[0]}; give clips of all sixteen")
    vlads = {
        feature: _fit_vlad(np.concatenate([each[feature] for each, _ in cars]), *sizes)
        for feature, sizes in _SIZES.items()
    }
    encoded, svms = [encode_description(vlads, each) for each, _ in cars], {}
    for fusion in Fusion:
        rows = np.array([fuse_vectors(each, fusion)[:-1] for each in encoded])
        products = np.asarray(rows @ rows.T, float)  # There are far fewer cars than dimensions.
        svms[fusion] = np.array(
            [_svm(rows, products, [fluent is own for _, fluent in cars]) for own in PAPER_FLUENTS]
        )
    return Classifier(vlads, svms)


def _svm(rows: Floats, products: Floats, positive: list[bool]) -> Floats:
    svm = SVC(kernel="precomputed", C=_COST).fit(products, positive)
    return np.append(svm.dual_coef_[0] @ rows[svm.support_], svm.intercept_)


def _fit_vlad(rows: Floats, dimensions: int, centres: int) -> Vlad:
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    pca = PCA(min(dimensions, len(rows)), random_state=0).fit(rows)
    means = MiniBatchKMeans(min(centres, len(rows)), n_init=1, random_state=0).fit(
        pca.transform(rows)
    )
    return Vlad(pca.mean_, pca.components_, means.cluster_centers_)
