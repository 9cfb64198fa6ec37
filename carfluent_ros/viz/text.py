"""An event as a line for people."""

from carfluent_ros.scene import Event
from carfluent_ros.vocabulary import Phase


def describe(event: Event, stamp: float) -> str:
    if event.phase is Phase.START:
        detail = f"onset {event.onset:.2f} s, confidence {event.confidence:.2f}"
    else:
        detail = str(event.reason).replace("_", " ")
    return f"{stamp:7.2f} s  car {event.car:<3} {event.fluent} {event.phase} ({detail})"
