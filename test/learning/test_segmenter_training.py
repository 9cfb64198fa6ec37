import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

pytest.importorskip("torch")

from builders import sample_frames, texture

from carfluent_ros.errors import InputError
from carfluent_ros.imaging.pyramid import Pyramid
from carfluent_ros.io.coco import COCO_FILE, Street, coco_document
from carfluent_ros.io.outlines import ANYTHING, BACKGROUND, bits, read_outlines, write_outlines
from carfluent_ros.learning.segmentation.cccp import TreeTerms, constraints
from carfluent_ros.learning.segmentation.samples import OutlineSampler, is_certain
from carfluent_ros.learning.segmentation.shapes import Labelled
from carfluent_ros.learning.segmentation.train import Plan, SegmenterTraining
from carfluent_ros.runtime.bundle import TREES
from carfluent_ros.scene import Scene
from carfluent_ros.segmentation.landmarks import CROP_SIZE, SPANS, crop_window
from carfluent_ros.segmentation.segmenter import Segmenter, parse_crop
from carfluent_ros.vocabulary import VIEWS, Outline, View

STREET, BOX = sample_frames()[0].image, [40, 30, 200, 130]
LAMP = bits(Outline.TAILLIGHT_LEFT)


@pytest.fixture
def folder(tmp_path):
    """A box with a red lamp at its left, and a strip that is not labelled."""
    photo, allowed = texture(np.random.default_rng(0), 240, 160), np.ones((160, 240), np.uint16)
    photo[30:130, 40:200], allowed[30:130, 40:200] = 200, bits(Outline.BODY)
    photo[60:90, 50:90], allowed[60:90, 50:90] = (0, 0, 255), LAMP
    allowed[100:110, 100:150] = ANYTHING
    cv2.imwrite(str(tmp_path / "a.png"), photo)
    write_outlines(tmp_path / "a.png", allowed)
    (tmp_path / "labels.jsonl").write_text(json.dumps({"file": "a.png", "cars": [{"box": BOX}]}))
    street = Street(tmp_path / "a.png", np.array([BOX], float), np.array([0]))
    (tmp_path / COCO_FILE).write_text(json.dumps(coco_document([street], tmp_path)))
    return tmp_path


def test_a_mirrored_crops_left_lamp_is_its_right_one_and_masks_follow_the_pixels(folder):
    sampler, rng, sides = OutlineSampler([folder], [folder]), np.random.default_rng(0), set()
    for crop in (sampler.car(rng) for _ in range(30)):
        for lamp in (Outline.TAILLIGHT_LEFT, Outline.TAILLIGHT_RIGHT):
            own = crop.masks[..., 0] == bits(lamp)
            if own.any() and np.ptp(crop.image, axis=2).max() > 60:
                sides.add((lamp, own.nonzero()[1].mean() < CROP_SIZE[0] / 2))
                assert crop.image[own].mean(axis=0).argmax() == 2

    assert sides == {("taillight_left", True), ("taillight_right", False)}


def test_a_parses_terms_give_its_score_and_a_rival_is_no_easier_than_the_truth(pipeline):
    segmenter, rng = Segmenter(pipeline.model), np.random.default_rng(0)
    box = np.array(pipeline.parse_photo(STREET).cars[0].box)
    crop = Pyramid(STREET).crop_and_resize(crop_window(box), CROP_SIZE)
    features, terms = (
        segmenter.features(crop)[0],
        TreeTerms(segmenter.trees, sac=True, template_freedom=1),
    )
    weights = terms.layout.start + rng.normal(0, 0.01, len(terms.layout.start))
    trees, view = terms.trees(weights), VIEWS.index(View.BACK)
    parse = parse_crop(trees, crop, features, [View.BACK])

    _, ((best, _),) = constraints(terms, trees, Labelled(crop, view, None), features)
    true, ((rival, loss), _) = constraints(
        terms, trees, Labelled(crop, view, parse.cells), features
    )

    assert weights @ best == pytest.approx(parse.score, abs=0.05)
    assert weights @ rival + loss >= weights @ true >= parse.score - 0.05


@pytest.mark.parametrize("hog", [False, True], ids=["a new network", "HOG, without SAC"])
def test_training_completes_masks_and_gives_a_bundle_that_segments(
    folder, pipeline, monkeypatch, hog
):
    seen_from = (Scene(0, "ok", (SimpleNamespace(view=view),)) for view in itertools.cycle(VIEWS))
    monkeypatch.setattr(type(pipeline), "parse_photo", lambda *_, **__: next(seen_from))
    kept = {name: data for name, data in pipeline.model.networks.items() if hog or name != TREES}
    base = replace(pipeline.model, networks=kept)
    plan = Plan(folder / "out", base, 0 if hog else 4, batch=2, tree_crops=20, hog=hog, sac=not hog)

    model = SegmenterTraining(
        OutlineSampler([folder], [folder]),
        plan,
        lambda items, _: items,
        lambda steps, *_: list(steps),
    ).bundle()

    (guess,) = (folder / "out/guesses").iterdir()
    completed, own = cv2.imread(str(guess), -1), read_outlines(folder / "a.png", (240, 160))
    assert is_certain(completed)
    assert not is_certain(own)
    assert (completed & own).all()
    segmenter = Segmenter(model)
    assert segmenter.trees.sac.any() != hog
    assert (segmenter.trees.parents[:, SPANS[Outline.BODY]] >= 0).all()
    crop = Pyramid(cv2.imread(str(folder / "a.png"))).crop_and_resize(
        crop_window(np.array(BOX)), CROP_SIZE
    )
    parse = parse_crop(segmenter.trees, crop, segmenter.features(crop)[0], VIEWS)
    body = parse.cells[SPANS[Outline.BODY]]
    assert np.allclose([*body.min(axis=0), *body.max(axis=0)], (4.5, 2.8, 66.5, 44.2), atol=6)


def test_a_mask_of_another_kind_is_refused_by_name(folder):
    cv2.imwrite(str(folder / "a.outlines.png"), np.full((160, 240), BACKGROUND, np.uint8))

    with pytest.raises(InputError, match=r"a\.outlines\.png is no 16-bit"):
        read_outlines(folder / "a.png", (240, 160))
