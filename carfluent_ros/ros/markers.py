"""One camera's figures as RViz markers, and the deletion of those that are gone."""

import math

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from carfluent_ros.ros.settings import NodeSettings
from carfluent_ros.scene import Frame, Scene
from carfluent_ros.viz.figures import Figure, Shape, Sketch

_TYPES = {
    Shape.BOX: Marker.CUBE,
    Shape.ARROW: Marker.ARROW,
    Shape.TRIANGLES: Marker.TRIANGLE_LIST,
    Shape.TEXT: Marker.TEXT_VIEW_FACING,
}
_LIFETIME = Duration(sec=1)
"""For the deletions that never arrive, as when the node is killed."""


class Markers:
    """DELETEALL would take the other cameras' too, so each is deleted by name."""

    def __init__(self, camera: str, row: int) -> None:
        self._camera, self._row, self._sketch = camera, row, Sketch(camera, row)
        self._header = Header()
        self._shown: set[tuple[str, int]] = set()

    def update(
        self, scene: Scene, frame: Frame, header: Header, settings: NodeSettings
    ) -> MarkerArray:
        self._header = Header(stamp=header.stamp, frame_id=settings.base_frame)
        figures = self._sketch.figures(scene, frame, settings)
        return self._replace([self._marker(each, settings.base_height) for each in figures])

    def erase(self) -> MarkerArray:
        self._sketch = Sketch(self._camera, self._row)
        return self._replace([])

    def _replace(self, markers: list[Marker]) -> MarkerArray:
        before, self._shown = self._shown, {(marker.ns, marker.id) for marker in markers}
        gone = [
            Marker(header=self._header, ns=ns, id=number, action=Marker.DELETE)
            for ns, number in sorted(before - self._shown)
        ]
        return MarkerArray(markers=gone + markers)

    def _marker(self, figure: Figure, base_height: float) -> Marker:
        marker = Marker(
            header=self._header,
            ns=f"{self._camera}/{figure.kind}",
            id=figure.car,
            type=_TYPES[figure.shape],
            lifetime=_LIFETIME,
            points=[Point(x=x, y=y, z=z) for x, y, z in figure.points],
            text=figure.text,
        )
        place, turn, (x, y, z) = marker.pose.position, marker.pose.orientation, figure.position
        place.x, place.y, place.z = float(x), float(y), float(z - base_height)
        turn.z, turn.w = math.sin(figure.heading / 2), math.cos(figure.heading / 2)
        marker.scale.x, marker.scale.y, marker.scale.z = figure.size
        marker.color.r, marker.color.g, marker.color.b, marker.color.a = figure.colour
        return marker
