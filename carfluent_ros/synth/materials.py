"""Cycles materials whose look can be changed between renders without rebuilding the scene."""

import colorsys
from typing import Any

import bpy
import numpy as np

Colour = tuple[float, float, float]
"""Linear red, green and blue."""


def new_material(name: str) -> tuple[Any, Any]:
    """A material and its principled shader."""
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    return material, material.node_tree.nodes["Principled BSDF"]


def _principled(material: Any) -> Any:
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def _output(material: Any) -> Any:
    return next(node for node in material.node_tree.nodes if node.type == "OUTPUT_MATERIAL")


def index_material() -> Any:
    """Emits each object's pass index over 255, which makes a render a mask."""
    material, _ = new_material("index")
    nodes, links = material.node_tree.nodes, material.node_tree.links
    divide = nodes.new("ShaderNodeMath")
    divide.operation = "DIVIDE"
    divide.inputs[1].default_value = 255
    links.new(nodes.new("ShaderNodeObjectInfo").outputs["Object Index"], divide.inputs[0])
    links.new(divide.outputs[0], _output(material).inputs["Surface"])
    material.cycles.emission_sampling = "NONE"
    return material


class Finish:
    """One car's paint, glass, upholstery and lamps."""

    def __init__(self) -> None:
        self.paint, self._paint = new_material("paint")
        self._paint.inputs["Coat Weight"].default_value = 1.0
        self.glass, self._tint = self._make_glass()
        self._lamps: dict[str, Any] = {}
        self._upholstery: dict[str, tuple[Any, Any]] = {}

    @staticmethod
    def _make_glass() -> tuple[Any, Any]:
        # Refraction needs many samples; a see-through sheet with a reflection needs few.
        material, _ = new_material("glass")
        nodes, links = material.node_tree.nodes, material.node_tree.links
        clear, gloss = nodes.new("ShaderNodeBsdfTransparent"), nodes.new("ShaderNodeBsdfGlossy")
        gloss.inputs["Roughness"].default_value = 0.02
        mix = nodes.new("ShaderNodeMixShader")
        mix.inputs[0].default_value = 0.12
        links.new(clear.outputs[0], mix.inputs[1])
        links.new(gloss.outputs[0], mix.inputs[2])
        links.new(mix.outputs[0], _output(material).inputs["Surface"])
        return material, clear.inputs["Color"]

    def lamp(self, original: Any) -> Any:
        """`original`, emitting the colour of whichever object wears it."""
        if original.name not in self._lamps:
            material = self._lamps[original.name] = original.copy()
            nodes, links = material.node_tree.nodes, material.node_tree.links
            _principled(material).inputs["Emission Strength"].default_value = 0
            surface = _output(material).inputs["Surface"]
            emission, add = nodes.new("ShaderNodeEmission"), nodes.new("ShaderNodeAddShader")
            links.new(nodes.new("ShaderNodeObjectInfo").outputs["Color"], emission.inputs[0])
            links.new(surface.links[0].from_socket, add.inputs[0])
            links.new(emission.outputs[0], add.inputs[1])
            links.new(add.outputs[0], surface)
            material.cycles.emission_sampling = "NONE"
        return self._lamps[original.name]

    def upholstery(self, original: Any) -> Any:
        """`original`, with a colour that `randomise` blends over its own."""
        if original.name not in self._upholstery:
            material = original.copy()
            base = _principled(material).inputs["Base Color"]
            blend = material.node_tree.nodes.new("ShaderNodeMixRGB")
            blend.inputs[1].default_value = base.default_value
            if base.links:
                material.node_tree.links.new(base.links[0].from_socket, blend.inputs[1])
            material.node_tree.links.new(blend.outputs[0], base)
            self._upholstery[original.name] = material, blend
        return self._upholstery[original.name][0]

    def randomise(self, rng: np.random.Generator) -> None:
        """Draw a look; as on the road, most cars come out white, grey or black."""
        if rng.random() < 0.6:
            paint = (float(rng.choice([0.008, 0.02, 0.08, 0.25, 0.5, 0.8, 0.85])),) * 3
        else:
            hue = rng.choice([0.0, 0.62, rng.random()])
            paint = colorsys.hsv_to_rgb(hue, rng.uniform(0.5, 1), rng.uniform(0.05, 0.8))
        self._paint.inputs["Base Color"].default_value = (*paint, 1)
        self._paint.inputs["Metallic"].default_value = rng.choice([0, rng.uniform(0.3, 0.9)])
        self._paint.inputs["Roughness"].default_value = rng.uniform(0.2, 0.5)
        self._tint.default_value = (*(rng.uniform(0.15, 1) * np.array([0.93, 1, 0.98])), 1)
        cloth = colorsys.hsv_to_rgb(
            rng.uniform(0, 0.12), rng.uniform(0, 0.95) ** 2, rng.uniform(0.1, 0.95) ** 2
        )
        amount = rng.choice([0, rng.uniform(0.1, 0.6), rng.uniform(0.6, 0.95)])
        for _, blend in self._upholstery.values():
            blend.inputs[0].default_value = amount
            blend.inputs[2].default_value = (*cloth, 1)
