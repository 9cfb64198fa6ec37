"""A pedestrian or a cyclist, made of rods and balls, to stand beside a car."""

import colorsys
import math
from typing import Any

import bpy
import numpy as np
from mathutils import Vector
from numpy.typing import NDArray

from carfluent_ros.synth.materials import new_material

Point = tuple[float, float, float]
Limb = tuple[Point, Point, float, str]
"""Its two ends, in metres with +Y forward; its radius; and what covers it."""

_COVERS = ("skin", "hair", "top", "trousers", "frame", "tyre")
_SPOKES = 12
_MOST_LIMBS = 50


def _body(
    hip: Point, neck: Point, hand: Point, knee: Point, foot: Point, swing: float
) -> list[Limb]:
    """`hand`, `knee` and `foot` are the right side's, which `swing` moves against the left's."""
    _, y, z = neck
    limbs: list[Limb] = [
        ((0, y + 0.02, z + 0.02), (0, y + 0.02, z + 0.27), 0.095, "skin"),
        ((0, y, z + 0.12), (0, y, z + 0.3), 0.105, "hair"),
    ]
    for side in (-1, 1):
        shoulder = (0.19 * side, y, z - 0.05)
        bend = (knee[0] * side, knee[1] + 0.6 * swing * side, knee[2])
        limbs += [
            ((0.06 * side, hip[1], hip[2] - 0.1), (0.08 * side, y, z + 0.05), 0.15, "top"),
            (shoulder, (hand[0] * side, hand[1] - 0.7 * swing * side, hand[2]), 0.06, "top"),
            ((0.09 * side, hip[1], hip[2] + 0.1), bend, 0.095, "trousers"),
            (bend, (foot[0] * side, foot[1] + swing * side, foot[2]), 0.07, "trousers"),
        ]
    return limbs


def _walker(swing: float) -> list[Limb]:
    return _body(
        (0, 0, 0.92), (0, 0.02, 1.45), (0.3, 0.08, 0.75), (0.11, 0.04, 0.48), (0.12, 0, 0), swing
    )


def _cyclist(swing: float) -> list[Limb]:
    limbs = _body(
        (0, -0.2, 1.0),
        (0, 0.12, 1.45),
        (0.28, 0.42, 1.02),
        (0.15, 0.15, 0.72),
        (0.14, -0.05, 0.25),
        swing / 2,
    )
    angles = np.linspace(0, math.tau, _SPOKES + 1).tolist()
    for hub in (-0.52, 0.55):
        rim = [(0.0, hub + 0.33 * math.cos(a), 0.35 + 0.33 * math.sin(a)) for a in angles]
        limbs += [(rim[i], rim[i + 1], 0.028, "tyre") for i in range(_SPOKES)]
    crank, saddle, stem = (0, -0.08, 0.3), (0, -0.22, 0.92), (0, 0.4, 1.0)
    tubes: list[tuple[Point, Point]] = [
        (crank, saddle),
        (crank, stem),
        (saddle, stem),
        (stem, (0, 0.55, 0.35)),
    ]
    tubes += [(saddle, (0, -0.52, 0.35)), ((-0.3, 0.42, 1.02), (0.3, 0.42, 1.02))]
    return limbs + [(start, end, 0.025, "frame") for start, end in tubes]


class Person:
    """Hidden until placed. In masks it is background, and hides what is behind it."""

    def __init__(self) -> None:
        self._covers = {cover: new_material(cover) for cover in _COVERS}
        self._root = bpy.data.objects.new("person", None)
        bpy.context.scene.collection.objects.link(self._root)
        self._limbs = [self._new_limb() for _ in range(_MOST_LIMBS)]
        self._cycling = False
        self.hide()

    def _new_limb(self) -> Any:
        bpy.ops.mesh.primitive_uv_sphere_add(segments=8, ring_count=6)
        limb = bpy.context.object
        for vertex in limb.data.vertices:  # From a ball to a rod with round ends.
            vertex.co.z = math.copysign(abs(vertex.co.z) ** 0.3, vertex.co.z)
        limb.data.shade_smooth()
        limb.data.materials.append(None)
        limb.parent, limb.rotation_mode = self._root, "QUATERNION"
        return limb

    def dress(self, rng: np.random.Generator, *, cycling: bool) -> None:
        self._cycling = cycling
        self._root.scale = (rng.uniform(0.9, 1.25), 1, rng.uniform(0.88, 1.08))
        tones = {
            "skin": (0.05, 0.55, rng.uniform(0.08, 0.7)),
            "hair": (0.08, 0.6, rng.uniform(0, 0.5) ** 2),
            "trousers": (0.6, rng.uniform(0, 0.7), rng.uniform(0.05, 0.6) ** 2),
            "tyre": (0, 0, 0.015),
        }
        for cover, (_, shader) in self._covers.items():
            tone = tones.get(cover, (rng.random(), rng.random(), rng.uniform(0.1, 0.9) ** 2))
            shader.inputs["Base Color"].default_value = (*colorsys.hsv_to_rgb(*tone), 1)
            shader.inputs["Roughness"].default_value = 0.9

    def hide(self) -> None:
        for limb in self._limbs:
            limb.hide_render = True

    def place(self, x: float, y: float, heading: float, swing: float) -> NDArray[np.float64]:
        """Stand at (x, y), turned by `heading` radians. Returns world points (n, 3) around it."""
        self.hide()
        self._root.location, self._root.rotation_euler = (x, y, 0), (0, 0, heading)
        limbs = _cyclist(swing) if self._cycling else _walker(swing)
        for limb, (start, end, radius, cover) in zip(self._limbs, limbs, strict=False):
            along = Vector(end) - Vector(start)
            limb.location = Vector(start) + along / 2
            limb.rotation_quaternion = along.to_track_quat("Z", "Y")
            limb.scale = (radius, radius, along.length / 2 + radius / 4)
            limb.data.materials[0] = self._covers[cover][0]
            limb.hide_render = False
        bpy.context.view_layer.update()
        matrix = np.array(self._root.matrix_world)
        ends = np.array([limb[:2] for limb in limbs]).reshape(-1, 3) * (1.25, 1.1, 1.02)
        return np.asarray(ends @ matrix[:3, :3].T + matrix[:3, 3])
