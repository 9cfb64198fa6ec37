"""Cuts that make other bodies of a rigged car: sliding doors, frameless doors, an open top."""

from typing import Any

import bmesh
import bpy
import numpy as np
from numpy.typing import NDArray

_LENGTH_M = 1.15
_PILLAR_M = 0.12
_FLANK = 0.62
"""Of the front door's distance from the middle: all that lies farther out is flank."""


def cut_sliding_door(front_door: NDArray[np.float64], meshes: list[Any], name: str) -> Any:
    """A panel node `name` with what `meshes` had behind a front door, given by its points."""
    (_, back, sill), (_, _, top) = front_door.min(axis=0), front_door.max(axis=0)
    outward = float(np.median(front_door[:, 0]))
    low = np.array([-np.inf, back - _PILLAR_M - _LENGTH_M, sill])
    high = np.array([np.inf, back - _PILLAR_M, top])
    (low if outward > 0 else high)[0] = _FLANK * outward
    node = bpy.data.objects.new(name, None)
    node["hinge_axis"], node["open_deg"] = (0, 1, 0), 0
    node.location = (outward, high[1], sill)
    bpy.context.scene.collection.objects.link(node)
    bpy.context.view_layer.update()
    for mesh in meshes:
        piece = mesh.copy()
        piece.data = mesh.data.copy()
        piece.name = f"{name}__{mesh.name.partition('__')[2]}"
        _keep(piece, low, high, inside=True)
        _keep(mesh, low, high, inside=False)
        piece.parent = node
        piece.matrix_world = mesh.matrix_world
        bpy.context.scene.collection.objects.link(piece)
    return node


def cut_above(meshes: list[Any], height: float, *, behind: float = np.inf) -> None:
    """Drop what `meshes` have above `height` and behind the world's y `behind`."""
    low, high = np.array([-np.inf, -np.inf, height]), np.array([np.inf, behind, np.inf])
    for mesh in meshes:
        _keep(mesh, low, high, inside=False)


def _keep(mesh: Any, low: NDArray[np.float64], high: NDArray[np.float64], *, inside: bool) -> None:
    """Cut `mesh` along a box in the world, and drop what lies on one side of it."""
    shape = bmesh.new()
    shape.from_mesh(mesh.data)
    shape.transform(mesh.matrix_world)
    for corner in (low, high):
        for axis in np.flatnonzero(np.isfinite(corner)):
            normal = np.eye(3)[axis]
            everything = [*shape.verts, *shape.edges, *shape.faces]
            bmesh.ops.bisect_plane(
                shape, geom=everything, plane_co=normal * corner[axis], plane_no=normal
            )
    middles = np.array([face.calc_center_median() for face in shape.faces]).reshape(-1, 3)
    within = ((middles > low) & (middles < high)).all(axis=1)
    dropped = [face for face, each in zip(shape.faces, within, strict=True) if each != inside]
    bmesh.ops.delete(shape, geom=dropped, context="FACES")
    shape.transform(mesh.matrix_world.inverted())
    shape.to_mesh(mesh.data)
    shape.free()
