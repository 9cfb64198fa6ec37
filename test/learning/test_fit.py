import itertools

import pytest

torch = pytest.importorskip("torch")

from carfluent_ros.learning.fit import fit, load_weights


def training(checkpoint):
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1)

    def losses(rng):
        points = torch.tensor(rng.normal(size=(8, 2))).float()
        return {"error": (model(points)[:, 0] - points.sum(1)).square().mean()}

    return model, fit(model, losses, {"": 0.05}, steps=300, checkpoint=checkpoint)


def test_an_interrupted_run_ends_where_an_unbroken_one_does(tmp_path):
    unbroken, progress = training(tmp_path / "a")
    list(progress)
    list(itertools.islice(training(tmp_path / "b")[1], 270))

    resumed, progress = training(tmp_path / "b")

    assert [step for step, _ in progress] == list(range(251, 301))
    assert torch.equal(resumed.weight, unbroken.weight)
    assert torch.allclose(resumed.weight, torch.ones(1, 2), atol=0.02)


def test_a_long_run_gives_the_mean_of_its_later_checkpoints(tmp_path):
    model, seen = torch.nn.Linear(1, 1, bias=False), {}

    for step, _ in fit(
        model,
        lambda _: {"rise": -model.weight.sum()},
        {"": 0.01},
        steps=1250,
        checkpoint=tmp_path / "a",
    ):
        seen[step] = model.weight.item()
    load_weights(model, tmp_path / "a")

    assert model.weight.item() == pytest.approx(
        sum(seen[step] for step in (500, 750, 1000, 1250)) / 4
    )
