"""Run as a script with a path: writes a rigged car of a few boxes there."""

import sys

import bpy

bpy.ops.wm.read_factory_settings(use_empty=True)
paint = bpy.data.materials.new("paint")
paint.use_nodes = True


def node(name, parent=None, location=(0, 0, 0), **extras):
    empty = bpy.data.objects.new(name, None)
    bpy.context.scene.collection.objects.link(empty)
    empty.parent, empty.location = parent, location
    for key, value in extras.items():
        empty[key] = value
    return empty


def box(parent, label, centre, size):
    bpy.ops.mesh.primitive_cube_add(size=1, location=centre)
    mesh = bpy.context.object
    mesh.name, mesh.scale, mesh.parent = f"{parent.name}__{label}", size, parent
    mesh.data.materials.append(paint)


car = node("car", paint_material="paint")
fixed = node("fixed", car)
box(fixed, "body", (0, 0, 0.8), (1.7, 4, 1.2))
box(fixed, "windshield", (0, 1.2, 1.15), (1.6, 0.1, 0.5))
for side, sign in (("l", -1), ("r", 1)):
    box(fixed, f"taillight_{side}", (0.65 * sign, -2, 0.9), (0.35, 0.1, 0.2))
    door = node(f"door_f{side}", car, (0.87 * sign, 1, 0.8), hinge_axis=[0, sign, 0], open_deg=65)
    box(door, "body", (0, -0.55, 0), (0.04, 1.1, 1.1))
    box(door, "window", (0, -0.55, 0.35), (0.05, 0.9, 0.3))
bpy.ops.export_scene.gltf(filepath=sys.argv[1], export_extras=True)
