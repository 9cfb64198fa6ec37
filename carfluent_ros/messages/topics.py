"""The names of our topics, relative to the node's namespace."""

NODE = "carfluent"
EVENTS = f"{NODE}/events"
MARKERS = f"{NODE}/markers"


def fluents_topic(camera: str) -> str:
    return f"{NODE}/{camera}/fluents"


def detections_topic(camera: str) -> str:
    return f"{NODE}/{camera}/detections"


def zones_topic(camera: str) -> str:
    return f"{NODE}/{camera}/door_zones"


def part_labels_topic(camera: str) -> str:
    return f"{NODE}/{camera}/part_labels"


def overlay_topic(camera: str) -> str:
    return f"{NODE}/{camera}/overlay"
