"""The optimisation loop of both networks. It resumes from its checkpoint."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from carfluent_ros.system.atomic import atomic_write

Losses = Callable[[np.random.Generator], dict[str, Tensor]]
"""Draws one batch and returns the model's losses on it."""

_WARM_UP_STEPS = 150
_STEPS_PER_CHECKPOINT = 250
_MEAN_FROM = 0.4
"""The result is the mean of the checkpoints from this share of the run on. On real images it does
better than the last one, which fits the renders best."""
_MEAN = "mean."


def fit(
    model: nn.Module, losses: Losses, rates: dict[str, float], *, steps: int, checkpoint: Path
) -> Iterator[tuple[int, dict[str, float]]]:
    """Train until `steps`, yielding the steps done and their running mean losses.

    `rates` maps the beginnings of parameter names to learning rates; the first that fits counts.
    """
    optimiser = _optimiser(model, rates)
    done = _restore(model, optimiser, checkpoint) if checkpoint.exists() else 0
    means: dict[str, float] = {}
    mean = _stored_mean(checkpoint) if done else {}
    model.train()
    for step in range(done, steps):
        pace = min((step + 1) / _WARM_UP_STEPS, 1) * (1 + math.cos(math.pi * step / steps)) / 2
        for group, rate in zip(optimiser.param_groups, rates.values(), strict=True):
            group["lr"] = rate * pace
        terms = losses(np.random.default_rng(step))
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        if nn.utils.clip_grad_norm_(model.parameters(), 10).isfinite():
            optimiser.step()
        for name, term in terms.items():
            means[name] = 0.98 * means.get(name, term.item()) + 0.02 * term.item()
        if (step + 1) % _STEPS_PER_CHECKPOINT == 0 or step + 1 == steps:
            if step + 1 >= _MEAN_FROM * steps and steps > 4 * _STEPS_PER_CHECKPOINT:
                mean = _averaged(mean, model)
            _save(model, optimiser, mean, step + 1, checkpoint)
        yield step + 1, means
    model.eval()


def _optimiser(model: nn.Module, rates: dict[str, float]) -> torch.optim.Optimizer:
    groups: dict[str, list[nn.Parameter]] = {prefix: [] for prefix in rates}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups[next(prefix for prefix in rates if name.startswith(prefix))].append(parameter)
    return torch.optim.AdamW([{"params": group} for group in groups.values()], weight_decay=0.02)


def load_weights(model: nn.Module, checkpoint: Path) -> None:
    """The result of the run so far."""
    tensors = load_file(checkpoint) | _stored_mean(checkpoint)
    model.load_state_dict({name: tensors[name] for name in model.state_dict()})


def _stored_mean(checkpoint: Path) -> dict[str, Tensor]:
    stored = load_file(checkpoint).items()
    return {name.removeprefix(_MEAN): value for name, value in stored if name.startswith(_MEAN)}


def _averaged(mean: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    count = mean.get("count", torch.tensor(0)) + 1
    weights = {name: v.cpu() for name, v in model.state_dict().items() if v.is_floating_point()}
    return {"count": count} | {
        name: mean.get(name, value).lerp(value, 1 / count) for name, value in weights.items()
    }


def _save(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    mean: dict[str, Tensor],
    step: int,
    path: Path,
) -> None:
    tensors = {**model.state_dict(), "step": torch.tensor(step)}
    tensors |= {_MEAN + name: value for name, value in mean.items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {json.dumps([index, name]): value for name, value in state.items()}
    with atomic_write(path) as temporary:
        save_file({name: value.contiguous() for name, value in tensors.items()}, temporary)


def _restore(model: nn.Module, optimiser: torch.optim.Optimizer, path: Path) -> int:
    tensors, saved = load_file(path), optimiser.state_dict()
    model.load_state_dict({name: tensors[name] for name in model.state_dict()})
    for key, value in tensors.items():
        if key.startswith("["):
            index, name = json.loads(key)
            saved["state"].setdefault(index, {})[name] = value
    optimiser.load_state_dict(saved)
    return int(tensors["step"])
