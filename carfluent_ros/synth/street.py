"""A straight street along +Y, made of boxes: road, markings, pavements and house fronts."""

import colorsys
from collections.abc import Sequence
from typing import Any

import bpy
import cv2
import numpy as np

from carfluent_ros.arrays import Image
from carfluent_ros.synth.materials import Colour, new_material

CAMERA_HEIGHT_M = 1.4
FOCAL_OVER_WIDTH = 0.87
"""A 60 degree lens."""
LANE_M = 3.3
PARKING_X = 2.85
"""The camera's lane is centred on x = 0; cars park to its right."""
_KERBS = (-1.5 * LANE_M, 4.0)
_LENGTH_M = 260


def under_sky(render: Image) -> Image:
    """Lighting environments are too coarse to look at, so a plain sky takes their place."""
    sky = cv2.resize(
        np.array([[(235, 175, 120)], [(245, 235, 225)]], np.uint8), render.shape[1::-1]
    )
    alpha = render[..., 3].astype(np.float32) / 255
    return cv2.blendLinear(np.ascontiguousarray(render[..., :3]), sky, alpha, 1 - alpha)


def _rough(colour: Colour, grain: float = 0.0) -> Any:
    material, shader = new_material("street")
    shader.inputs["Base Color"].default_value = (*colour, 1)
    shader.inputs["Roughness"].default_value = 0.85
    if grain:
        nodes, links = material.node_tree.nodes, material.node_tree.links
        noise, blend = nodes.new("ShaderNodeTexNoise"), nodes.new("ShaderNodeMixRGB")
        noise.inputs["Scale"].default_value, noise.inputs["Detail"].default_value = grain, 5
        links.new(nodes.new("ShaderNodeNewGeometry").outputs["Position"], noise.inputs["Vector"])
        links.new(noise.outputs[0], blend.inputs[0])
        blend.inputs[1].default_value = (*(0.5 * value for value in colour), 1)
        blend.inputs[2].default_value = (*(1.5 * value for value in colour), 1)
        links.new(blend.outputs[0], shader.inputs["Base Color"])
    return material


def _add_boxes(corners: Sequence[tuple[float, ...]], material: Any) -> None:
    """One object of boxes, each given as x1, x2, y1, y2, z1, z2."""
    sides = np.array(
        [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    )
    vertices = [(x, y, z) for box in corners for x in box[:2] for y in box[2:4] for z in box[4:]]
    mesh = bpy.data.meshes.new("street")
    mesh.from_pydata(
        vertices, [], [face for i in range(len(corners)) for face in (sides + 8 * i).tolist()]
    )
    mesh.materials.append(material)
    bpy.context.scene.collection.objects.link(bpy.data.objects.new("street", mesh))


def build_street(rng: np.random.Generator) -> None:
    left, right = _KERBS
    _add_boxes([(-80, 80, -20, _LENGTH_M + 300, -0.1, 0)], _rough((0.09, 0.09, 0.095), grain=1.5))
    pavements = [
        (left - 3.5, left, -20.0, _LENGTH_M, 0.0, 0.12),
        (right, right + 3.5, -20.0, _LENGTH_M, 0.0, 0.12),
    ]
    _add_boxes(pavements, _rough((0.3, 0.29, 0.27), grain=3))
    dashes = [
        (-LANE_M / 2 - 0.06, -LANE_M / 2 + 0.06, y, y + 3.0, 0.0, 0.004)
        for y in np.arange(-9.0, _LENGTH_M, 9).tolist()
    ]
    _add_boxes(dashes, _rough((0.75, 0.75, 0.72)))
    windows = []
    for front, outward in ((left - 3.5, -1), (right + 3.5, 1)):
        y = -10.0
        while y < _LENGTH_M:
            length, storeys = rng.uniform(9, 18), int(rng.integers(1, 4))
            wall = colorsys.hsv_to_rgb(
                rng.uniform(0.03, 0.13), rng.uniform(0.1, 0.55), rng.uniform(0.3, 0.65)
            )
            _add_boxes(
                [(front, front + 9 * outward, y, y + length, 0, 3.1 * storeys + 0.8)],
                _rough(wall, grain=0.6),
            )
            windows += [
                (
                    front - 0.03,
                    front + 0.03,
                    along,
                    along + 1.2,
                    3.1 * storey + 1.1,
                    3.1 * storey + 2.6,
                )
                for along in np.arange(y + 1.2, y + length - 2, 2.7).tolist()
                for storey in range(storeys)
            ]
            y += length + rng.choice([0.05, 3.0])
    _add_boxes(windows, _rough((0.03, 0.04, 0.055)))
