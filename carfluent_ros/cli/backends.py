"""`carfluent doctor` and `carfluent build-engine`."""

import importlib.metadata
import platform
import re
from typing import TYPE_CHECKING, cast

import typer

from carfluent_ros import __version__
from carfluent_ros.cli import options
from carfluent_ros.cli.options import DEFAULTS
from carfluent_ros.errors import InputError
from carfluent_ros.settings import BACKENDS, Settings

if TYPE_CHECKING:
    from carfluent_ros.runtime.gpu.tensorrt_backend import TensorRtBackend

_LIBRARIES = (
    "numpy",
    "numba",
    "opencv",
    "av",
    "openvino",
    "onnx",
    "onnxscript",
    "torch",
    "tensorrt",
)


def doctor(
    backend: options.BackendName = DEFAULTS.backend,
    precision: options.Precision = DEFAULTS.precision,
    engine_cache: options.EngineFolder = DEFAULTS.engine_cache,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Show what is installed, and check each back end's output against the reference.

    The status is 1 if the one named by --backend doesn't work, if none does, or if any is wrong.
    """
    from carfluent_ros.pipeline.backend_selection import load_on_backend
    from carfluent_ros.pipeline.reference import TOLERANCES, Reference, WrongOutputError
    from carfluent_ros.runtime.backend import BackendError
    from carfluent_ros.runtime.bundle import load_bundle
    from carfluent_ros.runtime.factory import get_engine_directory

    settings = Settings.checked(
        backend=backend, precision=precision, engine_cache=engine_cache, model=model
    )
    bundle = load_bundle(settings)
    reference, working, wrong = Reference(bundle), [], False
    _print_row(
        "carfluent", f"{__version__}, Python {platform.python_version()}, {platform.machine()}"
    )
    for name, versions in _get_installed_versions().items():
        _print_row(name, ", ".join(sorted(versions)) or "not installed")
    _print_row("engines", str(get_engine_directory(settings)))
    _print_row("model", bundle.describe_weights())
    _print_row("reference", "stored" if reference.is_stored else "OpenVINO in f32, for this bundle")
    typer.echo()
    for name in BACKENDS if backend == "auto" else (backend,):
        try:
            choice = load_on_backend(name, bundle, settings, reference)
        except BackendError as error:
            wrong |= isinstance(error, WrongOutputError)
            _print_row(
                name, f"{'WRONG' if isinstance(error, WrongOutputError) else 'unusable'}: {error}"
            )
        else:
            working.append(name)
            errors = ", ".join(f"{network} {error:.1%}" for network, error in choice.errors.items())
            _print_row(name, f"ok: {choice}")
            _print_row("", f"off by {errors}; allowed {TOLERANCES[choice.backend.precision]:.0%}")
    if working:
        typer.echo(f"\n`backend: {backend}` takes {working[0]}")
    raise typer.Exit(1 if wrong or not working else 0)


def _print_row(name: str, text: str) -> None:
    typer.echo(f"{name:<12}{text}")


def _get_installed_versions() -> dict[str, set[str]]:
    """Without importing them. Some come under longer names, such as opencv-python-headless."""
    found: dict[str, set[str]] = {name: set() for name in _LIBRARIES}
    for each in importlib.metadata.distributions():
        name = re.sub(r"[-_](python|contrib|cu\d+).*", "", (each.metadata["Name"] or "").lower())
        found.get(name, set()).add(each.version)
    return found


def build_engine(
    precision: options.Precision = DEFAULTS.precision,
    engine_cache: options.EngineFolder = DEFAULTS.engine_cache,
    model: options.Model = DEFAULTS.model,
) -> None:
    """Build and check TensorRT's engines for this GPU, so that the node starts without delay."""
    settings = Settings.checked(
        backend="tensorrt", precision=precision, engine_cache=engine_cache, model=model
    )
    choice = options.open_pipeline(settings).choice
    cache = cast("TensorRtBackend", choice.backend).cache
    if cache.problem:
        raise InputError(f"{cache.problem}; choose another --engine-cache")
    counts = f"built {cache.built_count} engines and kept {cache.reused_count}"
    typer.echo(f"{choice}: {counts}, in {cache.directory}")
