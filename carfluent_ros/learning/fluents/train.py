"""From labelled clips and photos to a bundle's lamp networks, GRUs and clip classifier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from carfluent_ros.classifier.describe import Description, describe_cars
from carfluent_ros.errors import InputError
from carfluent_ros.evaluation.clips import Clip, clips_in
from carfluent_ros.evaluation.events import track_of
from carfluent_ros.io.labels import read_labels
from carfluent_ros.learning import export
from carfluent_ros.learning.backbone import DEVICE
from carfluent_ros.learning.fit import Losses, fit, load_weights
from carfluent_ros.learning.fluents import (
    brake_model,
    lamp_model,
    manoeuvre_samples,
    panel_episodes,
    sequences,
)
from carfluent_ros.learning.fluents.classifier import fit_classifier
from carfluent_ros.learning.fluents.lamp_data import LampData, photo_specimens
from carfluent_ros.learning.fluents.passers import with_a_passer_by
from carfluent_ros.learning.fluents.sequences import Draw
from carfluent_ros.learning.fluents.signal_episodes import generate_signal_episodes
from carfluent_ros.learning.fluents.stages import FluentStage
from carfluent_ros.learning.fluents.tracks import SeenTrack, tracks_of
from carfluent_ros.learning.models.manoeuvre_features import MANOEUVRE_SPEC
from carfluent_ros.learning.models.panels.features import PANEL_SPEC
from carfluent_ros.learning.models.sequence import FeatureSpec
from carfluent_ros.learning.models.signals.feature_spec import SIGNAL_SPEC
from carfluent_ros.learning.train import Follow
from carfluent_ros.learning.watch import Watch
from carfluent_ros.pipeline import MAX_TRACKS, MIN_TRACK_HEIGHT_PX, Pipeline
from carfluent_ros.playback import Step
from carfluent_ros.runtime import bundle
from carfluent_ros.settings import Settings
from carfluent_ros.vocabulary import PAPER_FLUENTS, Fluent

_LAMP_STEPS, _BRAKE_STEPS = 20_000, 1250
_GRU_STEPS = {SIGNAL_SPEC: 5500, PANEL_SPEC: 2500, MANOEUVRE_SPEC: 5000}
_SIGNAL_EPISODES, _SIMULATED_DRIVES = 20_000, 30_000
_SIGNAL_NOISE = 0.06
_MOST_FPS = 19
"""Faster clips are thinned out, since their frames teach nothing more."""


@dataclass(frozen=True)
class FluentPlan:
    out: Path
    base: bundle.Bundle
    clips: Sequence[Path]
    drives: Sequence[Path]
    photos: Sequence[Path]
    effort: float
    """A factor on all numbers of steps and of episodes."""
    imagenet: bool


class FluentTraining:
    def __init__(self, plan: FluentPlan, watch: Watch, follow: Follow) -> None:
        self._plan, self._watch, self._follow = plan, watch, follow
        self._real, self._rendered = (
            [clip for folder in folders for clip in clips_in(folder)]
            for folders in (plan.clips, plan.drives)
        )
        self._photos = [(folder, label) for folder in plan.photos for label in read_labels(folder)]
        self._settings = Settings(threads=torch.get_num_threads(), near_cars=MAX_TRACKS)
        self._model = plan.base

    def run(self, stages: Sequence[FluentStage]) -> bundle.Bundle:
        """What is not among `stages` is kept. New lamp networks need a new signals GRU."""
        if not (self._real or self._rendered or set(stages) == {FluentStage.MANOEUVRES}):
            raise InputError("there is nothing to train on; give --clips or --drives")
        if FluentStage.LAMPS in stages:
            self._keep(bundle.LAMPS, self._lamps())
            self._keep(bundle.BRAKES, self._brakes())
            stages = [*stages, FluentStage.SIGNALS]
        weights = safetensors.torch.load(self._model.networks[bundle.READERS])
        for stage, spec, build_dataset in (
            (FluentStage.SIGNALS, SIGNAL_SPEC, self._signals),
            (FluentStage.PANELS, PANEL_SPEC, self._panels),
            (FluentStage.MANOEUVRES, MANOEUVRE_SPEC, self._manoeuvres),
        ):
            if stage in stages:
                weights |= self._train_gru(spec, build_dataset(np.random.default_rng(0)))
                self._keep(bundle.READERS, safetensors.torch.save(weights))
        if FluentStage.CLASSIFIER in stages:
            self._keep(bundle.CLASSIFIER, fit_classifier(list(self._described())).to_bytes())
        return self._model

    def _keep(self, name: str, data: bytes) -> None:
        self._model = replace(self._model, networks=self._model.networks | {name: data})

    def _many(self, usual: int) -> int:
        return max(round(usual * self._plan.effort), 1)

    def _open_pipeline(self, settings: Settings) -> Pipeline:
        pipeline = Pipeline(settings, self._model)
        pipeline.record_observations = True
        return pipeline

    def _tracks(self, clips: list[Clip], *, passers: bool = False) -> list[SeenTrack]:
        pipeline, tracks, rng = self._open_pipeline(self._settings), [], np.random.default_rng(0)
        for clip in self._watch(clips, "clips"):
            steps: Iterable[Step] = clip.play(pipeline, most_fps=_MOST_FPS)
            if passers:
                steps = list(steps)
                tracks += with_a_passer_by(clip, steps, pipeline, rng)
            tracks += tracks_of(((s.index, s.scene, s.observations) for s in steps), clip.labels)
        return tracks

    @cached_property
    def _real_tracks(self) -> list[SeenTrack]:
        return self._tracks(self._real)

    @cached_property
    def _rendered_tracks(self) -> list[SeenTrack]:
        return self._tracks(self._rendered, passers=True)

    @cached_property
    def _lamp_data(self) -> LampData:
        every_car = self._settings.model_copy(update={"min_height": MIN_TRACK_HEIGHT_PX})
        photos = photo_specimens(
            self._open_pipeline(every_car), self._watch(self._photos, "photos")
        )
        return LampData(photos, self._real_tracks, self._rendered_tracks)

    def _lamps(self) -> bytes:
        torch.manual_seed(0)
        model = lamp_model.LampModel()
        self._fit(
            "lamps",
            model,
            lamp_model.lamp_losses(model, self._lamp_data.draw),
            lamp_model.RATES,
            _LAMP_STEPS,
        )
        return export.export_lamps(model.cpu())

    def _brakes(self) -> bytes:
        torch.manual_seed(0)
        model = brake_model.BrakeModel(pretrained=self._plan.imagenet)
        self._fit(
            "brakes",
            model,
            brake_model.brake_losses(model, self._lamp_data.draw),
            brake_model.RATES,
            _BRAKE_STEPS,
        )
        return export.export_brakes(model.cpu())

    def _fit(
        self, name: str, model: nn.Module, losses: Losses, rates: dict[str, float], usual: int
    ) -> None:
        checkpoint, steps = self._plan.out / f"{name}.safetensors", self._many(usual)
        if not isinstance(model, sequences.SequenceModel):
            model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._follow(fit(model, losses, rates, steps=steps, checkpoint=checkpoint), name, steps)
        load_weights(model, checkpoint)

    def _train_gru(self, spec: FeatureSpec, draw: Draw) -> dict[str, Tensor]:
        """Return the trained weights by safetensors key."""
        torch.manual_seed(0)
        model = sequences.SequenceModel(spec)
        losses = sequences.sequence_losses(model, draw)
        self._fit(spec.name, model, losses, sequences.RATES, _GRU_STEPS[spec])
        tensors = model.get_weights().to_tensors(spec.name)
        return {key: values.detach().contiguous() for key, values in tensors.items()}

    def _signals(self, rng: np.random.Generator) -> Draw:
        stories = generate_signal_episodes(
            self._lamp_data,
            self._model.networks[bundle.LAMPS],
            self._model.networks[bundle.BRAKES],
            self._many(_SIGNAL_EPISODES),
            rng,
            self._settings.threads,
            self._watch,
        )
        return sequences.noisy(sequences.mixed((1, stories)), _SIGNAL_NOISE)

    def _panels(self, rng: np.random.Generator) -> Draw:
        return panel_episodes.panel_mix(self._real_tracks, self._rendered_tracks, rng)

    def _manoeuvres(self, rng: np.random.Generator) -> Draw:
        count = range(self._many(_SIMULATED_DRIVES))
        recorded = [
            manoeuvre_samples.recorded(track, rng)
            for track in self._real_tracks + self._rendered_tracks
            for _ in range(1 + min(len(track.observations) // 40, 5))
        ]
        return sequences.mixed(
            (0.9, [manoeuvre_samples.simulated(rng) for _ in self._watch(count, "drives")]),
            (0.1, recorded),
        )

    def _described(self) -> Iterator[tuple[Description, Fluent | None]]:
        """The rendered drives and their mirrors, through the pipeline as it now is."""
        pipeline = self._open_pipeline(self._settings)
        both = [each for clip in self._rendered for each in (clip, replace(clip, mirror=True))]
        for clip in self._watch(both, "descriptors"):
            steps = list(clip.play(pipeline))
            scenes = [step.scene for step in steps]
            acts = {
                track_of(span, scenes): span.fluent
                for span in clip.spans(steps[0].size, PAPER_FLUENTS)
                if span.fluent
            }
            descriptions = describe_cars(steps, pipeline.feature_extractor)
            yield from ((each, acts.get(car)) for car, each in descriptions.items())
