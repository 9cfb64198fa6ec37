"""What happens when in a clip. Needs no Blender."""

from dataclasses import dataclass

from carfluent_ros.errors import InputError
from carfluent_ros.vocabulary import PANEL_FLUENTS, Fluent, Motion, Part

_SWING_S = 1.2
_FLASH_PERIOD_S = 0.7
_SIDES = {Fluent.BLINKER_LEFT: "l", Fluent.BLINKER_RIGHT: "r", Fluent.HAZARD: "lr"}


@dataclass(frozen=True)
class Script:
    """Indicators begin a sixth of the way through the clip, and panels move from halfway."""

    fluents: tuple[Fluent, ...]
    seconds: float
    fps: int
    speed: float = 1.3
    """Ours, in metres a second."""
    last_gap: float = 9.0
    """How many metres the parked car's centre is ahead of the camera at the end."""
    lanes_left: int = 0
    """How many lanes to our left the car ahead drives."""

    def __post_init__(self) -> None:
        for fluent in self.fluents:
            if fluent not in _SIDES and fluent not in PANEL_FLUENTS:
                raise InputError(
                    f"{fluent} can't be rendered; choose a panel's fluent, a blinker or hazard"
                )

    @property
    def frames(self) -> int:
        return max(round(self.seconds * self.fps), 1)

    def _swung(self, time: float) -> float:
        return (time - self.seconds / 2) / _SWING_S

    def opened(self, time: float) -> dict[Part, float]:
        """Each moving panel's fraction of its travel, eased in and out."""
        t = min(max(self._swung(time), 0), 1)
        eased = t * t * (3 - 2 * t)
        swings = [PANEL_FLUENTS[fluent] for fluent in self.fluents if fluent in PANEL_FLUENTS]
        return {part: eased if way is Motion.OPENING else 1 - eased for part, way in swings}

    def flashing(self, time: float) -> str:
        """The sides, of `l` and `r`, whose indicators are lit."""
        lit = (time - self.seconds / 6) % _FLASH_PERIOD_S < _FLASH_PERIOD_S / 2
        return "".join(_SIDES[fluent] for fluent in self.signals(time)) if lit else ""

    def signals(self, time: float) -> list[Fluent]:
        return [fluent for fluent in self.fluents if fluent in _SIDES and time >= self.seconds / 6]

    def swings(self, time: float) -> list[Fluent]:
        return [
            fluent
            for fluent in self.fluents
            if fluent in PANEL_FLUENTS and 0 <= self._swung(time) <= 1
        ]
