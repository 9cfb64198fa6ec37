"""The learned numbers of the eight landmark trees, one for each view."""

from dataclasses import dataclass, fields

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from carfluent_ros.arrays import Floats, Indices
from carfluent_ros.errors import InputError
from carfluent_ros.runtime.bundle import TREES
from carfluent_ros.segmentation.landmarks import OWNERS
from carfluent_ros.vocabulary import OUTLINES, VIEWS

SAC_TERMS = 8
"""Four pairings of two landmarks' two segments each, by colour and by texture."""


@dataclass(frozen=True)
class Trees:
    """V views, O outlines, n landmarks and C features. Places are (x, y) in cells."""

    parents: Indices
    """(V, n): -1 for a landmark that is not in a view's tree. The root is its own parent."""
    anchors: Floats
    """(V, n, 2): each landmark's mean place."""
    drift: Floats
    """(V, O, 2): how far a whole outline strays from that, as a standard deviation."""
    spread: Floats
    """(V, n, 2): the same for a landmark, once its outline's shift is taken off."""
    offsets: Floats
    """(V, n, 2): from a landmark's parent to it, on average."""
    templates: Floats
    """(V, n, C)"""
    biases: Floats
    """(V, n)"""
    closeness: Floats
    """(V, n): the weight on being near a segment's boundary."""
    deformation: Floats
    """(V, n, 2): on the absolute differences from `offsets`."""
    sac: Floats
    """(V, n, 8): between a landmark and its parent, where they are of one outline."""
    absence: Floats
    """(V, O): an absent outline's score."""
    view_bias: Floats
    """(V,)"""

    def __post_init__(self) -> None:
        views, landmarks, outlines = len(VIEWS), len(OWNERS), len(OUTLINES)
        own = {"drift": (views, outlines), "absence": (views, outlines), "view_bias": (views,)}
        for name in (each.name for each in fields(self)):
            values, wanted = getattr(self, name), own.get(name, (views, landmarks))
            if values.shape[:2] != wanted or not np.isfinite(values).all():
                raise ValueError(f"{name} is not {wanted} and finite")

    def nodes(self, view: int) -> Indices:
        """The landmarks of a view's tree."""
        return np.flatnonzero(self.parents[view] >= 0)


def encode_trees(trees: Trees) -> bytes:
    """Return the contents of `trees.safetensors`."""
    return save(
        {
            "parents": trees.parents,
            "anchors": trees.anchors,
            "drift": trees.drift,
            "spread": trees.spread,
            "offsets": trees.offsets,
            "templates": trees.templates,
            "biases": trees.biases,
            "closeness": trees.closeness,
            "deformation": trees.deformation,
            "sac": trees.sac,
            "absence": trees.absence,
            "view_bias": trees.view_bias,
        }
    )


def decode_trees(data: bytes) -> Trees:
    """Invert `encode_trees`. Raise `InputError` for a missing, misshapen or non-finite tensor."""
    try:
        tensors = load(data)
        return Trees(
            parents=tensors["parents"],
            anchors=tensors["anchors"],
            drift=tensors["drift"],
            spread=tensors["spread"],
            offsets=tensors["offsets"],
            templates=tensors["templates"],
            biases=tensors["biases"],
            closeness=tensors["closeness"],
            deformation=tensors["deformation"],
            sac=tensors["sac"],
            absence=tensors["absence"],
            view_bias=tensors["view_bias"],
        )
    except (KeyError, SafetensorError, ValueError) as error:
        cause = f"tensor {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{TREES} holds no trees ({cause}); train it again") from error
