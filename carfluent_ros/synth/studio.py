"""The Blender scene: light, camera and the two kinds of render."""

import contextlib
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bpy
import cv2
import numpy as np
from mathutils import Vector
from numpy.typing import ArrayLike, NDArray

from carfluent_ros.synth.materials import index_material

_SENSOR_MM = 36.0


@contextlib.contextmanager
def quiet_blender() -> Iterator[None]:
    """Blender logs every render to the process's standard output, past `sys.stdout`."""
    saved = os.dup(1)
    with Path(os.devnull).open("w") as sink:
        os.dup2(sink.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved, 1)
            os.close(saved)


class Studio:
    """Empties Blender's scene and sets it up for quick Cycles renders on the CPU."""

    def __init__(self, *, threads: int) -> None:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        self._scene = scene = bpy.context.scene
        self._set_up_cycles(threads)
        scene.render.film_transparent = True
        self._camera = bpy.data.objects.new("camera", bpy.data.cameras.new("camera"))
        self._camera.data.sensor_fit = "HORIZONTAL"
        self._camera.data.sensor_width = _SENSOR_MM
        self._camera.data.clip_end = 1000
        self._sun = bpy.data.objects.new("sun", bpy.data.lights.new("sun", "SUN"))
        scene.collection.objects.link(self._camera)
        scene.collection.objects.link(self._sun)
        scene.camera = self._camera
        self._set_up_world()
        self._index = index_material()

    def _set_up_cycles(self, threads: int) -> None:
        render, cycles = self._scene.render, self._scene.cycles
        render.engine = "CYCLES"
        render.threads_mode, render.threads = ("FIXED", threads) if threads else ("AUTO", 1)
        render.use_persistent_data = True
        render.dither_intensity = 0
        render.image_settings.color_mode = "RGBA"
        render.image_settings.compression = 0
        cycles.max_bounces = 4
        cycles.use_adaptive_sampling = False
        cycles.denoising_prefilter = "FAST"
        cycles.denoising_quality = "FAST"
        cycles.caustics_reflective = cycles.caustics_refractive = False

    def _set_up_world(self) -> None:
        world = self._scene.world = bpy.data.worlds.new("world")
        world.use_nodes = True
        world.cycles.sampling_method = "MANUAL"
        world.cycles.sample_map_resolution = 128
        nodes, links = world.node_tree.nodes, world.node_tree.links
        self._sky, self._turn = (
            nodes.new("ShaderNodeTexEnvironment"),
            nodes.new("ShaderNodeMapping"),
        )
        self._background = nodes["Background"]
        links.new(nodes.new("ShaderNodeTexCoord").outputs["Generated"], self._turn.inputs[0])
        links.new(self._turn.outputs[0], self._sky.inputs[0])
        links.new(self._sky.outputs[0], self._background.inputs[0])

    def light(self, hdri: Path, rng: np.random.Generator, *, brightness: float, sun: float) -> None:
        """Light the scene from `hdri`, turned at random and scaled to a mean of `brightness`."""
        image = bpy.data.images.load(str(hdri), check_existing=True)
        if "mean" not in image:
            image["mean"] = float(
                np.minimum(np.array(image.pixels).reshape(-1, 4)[:, :3], 8).mean()
            )
        self._sky.image = image
        self._background.inputs["Strength"].default_value = brightness / image["mean"]
        self._turn.inputs["Rotation"].default_value = (0, 0, rng.uniform(0, math.tau))
        self._sun.data.energy = sun
        self._sun.rotation_euler = (rng.uniform(0.1, 1.2), 0, rng.uniform(0, math.tau))

    def aim(
        self, eye: ArrayLike, target: ArrayLike, size: tuple[int, int], focal_px: float
    ) -> None:
        """Place a level pinhole camera that renders `size` (width, height)."""
        render = self._scene.render
        render.resolution_x, render.resolution_y = size
        self._camera.location = Vector(eye)
        self._camera.rotation_euler = (
            (Vector(target) - Vector(eye)).to_track_quat("-Z", "Y").to_euler()
        )
        self._camera.data.lens = focal_px * _SENSOR_MM / size[0]
        self._camera.data.shift_x = self._camera.data.shift_y = 0
        bpy.context.view_layer.update()

    def frame(self, points: NDArray[np.float64], pixels: int, border: int = 3) -> None:
        """Zoom and shift so that the image, of about `pixels` pixels, just holds `points`."""
        render, camera = self._scene.render, self._camera.data
        seen = self.project(points) - (render.resolution_x / 2, render.resolution_y / 2)
        low, high = seen.min(axis=0), seen.max(axis=0)
        zoom = math.sqrt(pixels / np.prod(high - low))
        width, height = np.ceil((high - low) * zoom).astype(int) + 2 * border
        camera.lens *= zoom * render.resolution_x / width
        camera.shift_x, camera.shift_y = (low + high) / 2 * zoom / width * (1, -1)
        render.resolution_x, render.resolution_y = width, height

    @contextlib.contextmanager
    def only(self, pixels: NDArray[np.float64]) -> Iterator[tuple[slice, slice]]:
        """Meanwhile, renders are blank except around `pixels` (n, 2). Yields rows and columns."""
        render = self._scene.render
        size = np.array([render.resolution_x, render.resolution_y])
        (left, top), (right, bottom) = np.clip(
            [pixels.min(axis=0), pixels.max(axis=0)], 0, size
        ).astype(int)
        render.border_min_x, render.border_max_x = (left - 1) / size[0], (right + 1) / size[0]
        render.border_min_y, render.border_max_y = (
            1 - (bottom + 1) / size[1],
            1 - (top - 1) / size[1],
        )
        render.use_border = True
        yield slice(top, bottom), slice(left, right)
        render.use_border = False

    @property
    def eye(self) -> NDArray[np.float64]:
        return np.array(self._camera.location)

    def project(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """World points (n, 3) to pixels (n, 2)."""
        render, camera = self._scene.render, self._camera.data
        width, height = render.resolution_x, render.resolution_y
        matrix = np.array(self._camera.matrix_world)
        local = (points - matrix[:3, 3]) @ matrix[:3, :3]
        on_sensor = local[:, :2] / -local[:, 2:] * camera.lens / _SENSOR_MM
        shifted = (on_sensor - (camera.shift_x, camera.shift_y)) * (width, -width)
        return np.asarray(shifted + np.array([width, height]) / 2)

    def render_colour(self) -> NDArray[np.uint8]:
        """(height, width, 4) in BGRA."""
        return self._render(samples=4, filter_px=1.3, transform="Standard", override=False)

    def render_mask(self) -> NDArray[np.uint8]:
        """(height, width) bytes as `synth.mask` defines them."""
        image = self._render(samples=1, filter_px=0.01, transform="Raw", override=True)
        return np.ascontiguousarray(image[..., 0])

    def _render(
        self, *, samples: int, filter_px: float, transform: str, override: bool
    ) -> NDArray[np.uint8]:
        scene = self._scene
        scene.cycles.samples, scene.cycles.filter_width = samples, filter_px
        scene.cycles.use_denoising = not override
        scene.view_settings.view_transform = transform
        bpy.context.view_layer.material_override = self._index if override else None
        with tempfile.TemporaryDirectory() as folder:
            scene.render.filepath = str(Path(folder) / "render.png")
            bpy.ops.render.render(write_still=True)
            return np.asarray(cv2.imread(scene.render.filepath, cv2.IMREAD_UNCHANGED), np.uint8)
