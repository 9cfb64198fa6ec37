"""A rigged car in Blender: load it, paint it, swing its panels and light its lamps."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Quaternion, Vector
from numpy.typing import NDArray

from carfluent_ros.errors import InputError
from carfluent_ros.synth import mask, materials
from carfluent_ros.synth.bodywork import cut_above, cut_sliding_door
from carfluent_ros.synth.materials import Colour
from carfluent_ros.vocabulary import DOORS, OUTLINES, CarType, Outline, Part, StrEnum

PANEL_NODES = {
    "hood": Part.HOOD,
    "trunk": Part.TRUNK,
    "door_fl": Part.DOOR_FRONT_LEFT,
    "door_fr": Part.DOOR_FRONT_RIGHT,
    "door_rl": Part.DOOR_REAR_LEFT,
    "door_rr": Part.DOOR_REAR_RIGHT,
}
LAMP_MESHES = {
    "headlight_l": Part.HEADLIGHT_LEFT,
    "headlight_r": Part.HEADLIGHT_RIGHT,
    "taillight_l": Part.TAILLIGHT_LEFT,
    "taillight_r": Part.TAILLIGHT_RIGHT,
}
_GLASS = ("window", "windshield", "rear_window")
_MESHES_OF_OUTLINE = {
    Outline.WHEEL_FRONT_LEFT: ("wheel_fl",),
    Outline.WHEEL_FRONT_RIGHT: ("wheel_fr",),
    Outline.WHEEL_REAR_LEFT: ("wheel_rl",),
    Outline.WHEEL_REAR_RIGHT: ("wheel_rr",),
    Outline.SIDE_WINDOWS: ("window",),
    Outline.WINDSHIELD: ("windshield",),
    Outline.REAR_WINDOW: ("rear_window",),
    Outline.HEADLIGHT_LEFT: ("headlight_l", "indicator_fl"),
    Outline.HEADLIGHT_RIGHT: ("headlight_r", "indicator_fr"),
    Outline.TAILLIGHT_LEFT: ("taillight_l", "indicator_rl", "reverse_l"),
    Outline.TAILLIGHT_RIGHT: ("taillight_r", "indicator_rr", "reverse_r"),
    Outline.PLATE: ("plate_front", "plate_rear"),
}
_OUTLINE_OF_MESH = {mesh: each for each, meshes in _MESHES_OF_OUTLINE.items() for mesh in meshes}
_SILL_M, _HEADREST_M = 0.05, 0.16
_EMITTERS = ("headlight", "taillight", "indicator", "brakelight")
_TYPE_OF_PREFIX = {
    **{str(car_type): car_type for car_type in CarType},
    **dict.fromkeys(("coupe", "police"), CarType.SEDAN),
    **dict.fromkeys(("estate", "liftback", "microcar"), CarType.HATCHBACK),
}


class Mechanism(StrEnum):
    HINGED = "hinged"
    UPWARD = "upward"
    """The front doors swing up like scissors."""
    SLIDING = "sliding"
    """The rear doors slide back along the flank."""


class Top(StrEnum):
    FIXED = "fixed"
    FRAMELESS = "frameless"
    """The doors end at the waist, as a coupé's do with the windows down."""
    OPEN = "open"


@dataclass(frozen=True)
class Pose:
    """`opened` gives panels as fractions of their travel; `lit` gives emission by mesh label."""

    opened: dict[Part, float] = field(default_factory=dict)
    lit: dict[str, Colour] = field(default_factory=dict)
    mechanism: Mechanism = Mechanism.HINGED


def _label(mesh: Any) -> str:
    """`trunk__taillight_l_lens.001` is a `taillight_l`."""
    return str(mesh.name).split(".")[0].partition("__")[2].removesuffix("_lens")


class Rig:
    """One car of a glTF file. Its frame has +Y forward, +Z up and -X to the car's left."""

    def __init__(self, path: Path, top: Top = Top.FIXED) -> None:
        """`top` applies to sedans only."""
        before = set(bpy.data.objects)
        try:
            bpy.ops.import_scene.gltf(filepath=str(path))
        except RuntimeError as error:
            raise InputError(f"{path} is not a readable glTF file; export it again") from error
        objects = sorted(set(bpy.data.objects) - before, key=lambda item: item.name)
        self.name = path.stem
        self.type = _TYPE_OF_PREFIX.get(path.stem.split("_")[0], CarType.UNKNOWN)
        self.root = next(item for item in objects if item.parent is None)
        self.root.rotation_mode = "XYZ"
        self.panels = {
            PANEL_NODES[name]: item
            for item in objects
            if (name := item.name.split(".")[0]) in PANEL_NODES and "hinge_axis" in item
        }
        if not self.panels or "paint_material" not in self.root:
            raise InputError(f"{path} has no hinges or no paint; rig it as docs/synth.md says")
        self._meshes = [item for item in objects if item.type == "MESH"]
        if self.type is CarType.VAN:
            self._add_sliding_doors()
        elif self.type is CarType.SEDAN and top is not Top.FIXED:
            self._cut_top(top)
        self._hinges = {part: node.location.copy() for part, node in self.panels.items()}
        self._prepare_materials()
        self.pose(Pose())
        self._shut = {part: self._vertices(node.children) for part, node in self.panels.items()}
        self._body = self._vertices(self._meshes)

    def _add_sliding_doors(self) -> None:
        bpy.context.view_layer.update()
        hinged = set(self.panels.values())
        flanks = [
            mesh
            for mesh in self._meshes
            if mesh.parent not in hinged and _label(mesh) in ("body", "interior", "window")
        ]
        for front, rear in zip(DOORS[:2], DOORS[2:], strict=True):
            if front in self.panels and rear not in self.panels:
                door = self._vertices(self.panels[front].children)
                node = self.panels[rear] = cut_sliding_door(door, flanks, rear)
                node.parent = self.root
                self._meshes += node.children

    def _cut_top(self, top: Top) -> None:
        bpy.context.view_layer.update()
        doors = [each for part in self.panels.keys() & DOORS for each in self.panels[part].children]
        windows = [mesh for mesh in doors if _label(mesh) == "window"]
        windshield = [mesh for mesh in self._meshes if _label(mesh) == "windshield"]
        if not (windows and windshield):
            return
        waist = self._vertices(windows)[:, 2].min() + _SILL_M
        cut_above(doors, waist)
        if top is Top.OPEN:
            screen = self._vertices(windshield)[:, 1].min() - _SILL_M
            cabin = [mesh for mesh in self._meshes if _label(mesh) == "interior"]
            cut_above([m for m in self._meshes if m not in cabin], waist + _SILL_M, behind=screen)
            cut_above(cabin, waist + _HEADREST_M, behind=screen)

    def _prepare_materials(self) -> None:
        self.finish = materials.Finish()
        for mesh in self._meshes:
            label = _label(mesh)
            for slot in mesh.material_slots:
                if label in _GLASS:
                    slot.material = self.finish.glass
                elif label.startswith(_EMITTERS):
                    slot.material = self.finish.lamp(slot.material)
                elif label == "interior" or slot.material.name.startswith("added_dark"):
                    slot.material = self.finish.upholstery(slot.material)
                elif slot.material.name.split(".")[0] == self.root["paint_material"]:
                    slot.material = self.finish.paint

    @staticmethod
    def _vertices(meshes: list[Any]) -> NDArray[np.float64]:
        clouds = []
        for mesh in meshes:
            local = np.empty(len(mesh.data.vertices) * 3)
            mesh.data.vertices.foreach_get("co", local)
            matrix = np.array(mesh.matrix_world)
            clouds.append(local.reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3])
        return np.concatenate(clouds)

    def shut_points(self, part: Part | None = None) -> NDArray[np.float64]:
        """World points (n, 3) of one panel, or of the whole car, as if all panels were shut."""
        matrix = np.array(self.root.matrix_world)
        points = self._body if part is None else self._shut[part]
        return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])

    def posed_points(self) -> NDArray[np.float64]:
        """World points (n, 3) of the panels as they now stand."""
        return self._vertices([mesh for node in self.panels.values() for mesh in node.children])

    def pose(self, pose: Pose) -> None:
        for part in self.panels:
            self._move(part, pose.opened.get(part, 0.0), pose.mechanism)
        panel_of_node = {node: part for part, node in self.panels.items()}
        for mesh in self._meshes:
            label = _label(mesh)
            mesh.color = (*pose.lit.get(label, (0, 0, 0)), 1)
            owner = LAMP_MESHES.get(label, panel_of_node.get(mesh.parent))
            mesh.pass_index = mask.encode(owner, lit=label in pose.lit, cabin=label == "interior")
        bpy.context.view_layer.update()

    def unmasked(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile this car hides what is behind it, but is background in masks."""
        return self._masked_as([0] * len(self._meshes))

    def outlined(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile a mask holds each pixel's place in `OUTLINES`, from 1."""
        own = [_OUTLINE_OF_MESH.get(_label(mesh), Outline.BODY) for mesh in self._meshes]
        return self._masked_as([OUTLINES.index(each) + 1 for each in own])

    @contextlib.contextmanager
    def _masked_as(self, codes: list[int]) -> Iterator[None]:
        indices = [mesh.pass_index for mesh in self._meshes]
        for mesh, code in zip(self._meshes, codes, strict=True):
            mesh.pass_index = code
        yield
        for mesh, index in zip(self._meshes, indices, strict=True):
            mesh.pass_index = index

    def slides(self, part: Part, mechanism: Mechanism) -> bool:
        return part in DOORS[2:] and (
            mechanism is Mechanism.SLIDING or not self.panels[part]["open_deg"]
        )

    def _move(self, part: Part, fraction: float, mechanism: Mechanism) -> None:
        node, hinge = self.panels[part], self._hinges[part]
        x, y, z = node["hinge_axis"]
        axis = Vector((x, -z, y))  # The extras keep glTF's axes, in which +Y is up.
        angle = math.radians(node["open_deg"]) * fraction
        node.rotation_mode = "QUATERNION"
        node.location = hinge
        if mechanism is Mechanism.UPWARD and part in DOORS[:2]:
            axis = (0.45 * axis + Vector((-1, 0, 0))).normalized()
        elif self.slides(part, mechanism):
            out = math.copysign(min(0.6 * fraction, 0.13), hinge.x)
            node.location = hinge + Vector((out, -0.85 * fraction, 0))
            angle = 0.0
        node.rotation_quaternion = Quaternion(axis, angle)
