"""Selection of the best back end that is available and passes the numerical check."""

from dataclasses import dataclass, replace

from carfluent_ros.errors import InputError
from carfluent_ros.pipeline.models import SINGLE_ROW, LoadedModels
from carfluent_ros.pipeline.reference import Reference, WrongOutputError
from carfluent_ros.runtime import factory
from carfluent_ros.runtime.backend import Backend, BackendError
from carfluent_ros.runtime.bundle import Bundle
from carfluent_ros.settings import BACKENDS, Settings


@dataclass(frozen=True)
class BackendSelection:
    models: LoadedModels
    errors: dict[str, float]
    """By network or stage, its relative difference from the reference."""
    rejected_backends: tuple[str, ...] = ()
    """What was tried first, each with the reason that it cannot run."""

    @property
    def backend(self) -> Backend:
        return self.models.backend

    def __str__(self) -> str:
        text = f"{self.backend.name} in {self.backend.precision} on {self.backend.device}"
        return f"{text} ({'. '.join(self.rejected_backends)})" if self.rejected_backends else text


def select_backend(
    model: Bundle, settings: Settings, *, fast_start: bool = False
) -> BackendSelection:
    """Raise `InputError` if the back end that `settings` names cannot run, or if none can."""
    reference = Reference(model)
    rejected = []
    for name in BACKENDS if settings.backend == "auto" else (settings.backend,):
        try:
            selection = load_on_backend(name, model, settings, reference, fast_start=fast_start)
        except BackendError as error:
            rejected.append(f"not {name}: {error}")
        else:
            return replace(selection, rejected_backends=(*rejected, *selection.rejected_backends))
    problem = "no back end works" if settings.backend == "auto" else "can't use that back end"
    raise InputError(f"{problem} ({'. '.join(rejected)}); see `carfluent doctor`")


def load_on_backend(
    name: str, model: Bundle, settings: Settings, reference: Reference, *, fast_start: bool = False
) -> BackendSelection:
    """Load `model` in the back end's fastest precision, or in float32 if that fails the check."""
    try:
        backend = factory.create_backend(name, settings)
        models = LoadedModels(
            model, backend, SINGLE_ROW if fast_start and not backend.is_gpu else None
        )
        return BackendSelection(models, reference.validate_backend(models))
    except WrongOutputError as error:
        if backend.precision == "f32":
            raise
        fp32_settings = settings.model_copy(update={"precision": "f32"})
        selection = load_on_backend(name, model, fp32_settings, reference, fast_start=fast_start)
        return replace(selection, rejected_backends=(str(error),))
    except (BackendError, InputError):
        raise
    except ModuleNotFoundError as error:
        raise BackendError(f"{error.name} is not installed; follow docs/gpu.md") from error
    except Exception as error:  # Drivers and their bindings raise every type of exception.
        raise BackendError(" ".join(f"{type(error).__name__}: {error}".split())) from error
