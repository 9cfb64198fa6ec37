"""Typer derives commands and flags from Python names, so a rename must not change these."""

import pytest
import typer.main

from carfluent_ros.cli.main import app

BACKEND = "--backend --precision --model"
BAG = "--topic --odometry-topic --base-frame --base-height"
RENDER = "--hdri --out --skip --only --seed --threads"
RELEASED_FLAGS = {
    "run": f"--jsonl --video --bag --blur-plates --fps --threads --stride {BAG} {BACKEND}",
    "parse": f"--jsonl --whole-image --threads {BACKEND}",
    "segment": f"--out --whole-image --threads {BACKEND}",
    "evaluate": "--recorded --json --html --baseline --tolerance --fail-under --only "
    f"--exact-labels --given-boxes --fluents-topic --threads --stride {BAG} {BACKEND}",
    "mine": f"--out --table --clips --workers --ray-address --stride {BAG} {BACKEND}",
    "classify": "--features --json --fps --threads --backend --model",
    "bench": "--json --frames --cameras --size --encoding --fps --topic --threads --stride "
    f"--engine-cache {BACKEND}",
    "doctor": f"--engine-cache {BACKEND}",
    "build-engine": "--precision --engine-cache --model",
    "train": "--out --streets --renders --photos --clips --calibration --from --detector-steps "
    "--part-steps --graph-crops --features --svm-templates --no-svm-templates --without --stage "
    "--imagenet --no-imagenet --threads",
    "train-fluents": "--out --clips --drives --photos --from --stage --effort --imagenet "
    "--no-imagenet --threads",
    "train-segmenter": "--streets --out --from --steps --batch --tree-crops --features --sac "
    "--no-sac --threads",
    "convert": "--out --weights --from --car --truck --bus --zoom --proposals",
    "synth stills": f"--count --frames --pixels {RENDER}",
    "synth clip": "--fluent --seconds --fps --speed --last-gap --next-lane --no-next-lane --width "
    f"{RENDER}",
    "synth drives": f"--streets --fluent --count --fps --width {RENDER}",
    "synth scenes": "--renders --streets --out --count --width --seed",
    "synth kerb": f"--distance --count --width {RENDER}",
    "teach boxes": "--threads",
    "teach views": "--renders --streets --threads",
}


@pytest.mark.parametrize("command_name", RELEASED_FLAGS)
def test_released_command_has_its_released_flags(command_name):
    command = typer.main.get_command(app)
    for name in command_name.split():
        command = command.commands[name]

    flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}

    assert set(RELEASED_FLAGS[command_name].split()) - flags == set()
