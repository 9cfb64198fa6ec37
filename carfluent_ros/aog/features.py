"""The part network alone, on the CPU, for training and for the clip classifier."""

from carfluent_ros.aog.crop import CROP_SIZE
from carfluent_ros.arrays import Floats, Image


class FeatureExtractor:
    def __init__(self, onnx: bytes, threads: int, *, force_fp32: bool = False) -> None:
        from carfluent_ros.runtime.openvino_backend import compile_graph

        shapes = [(1, *CROP_SIZE[::-1], 3)]
        self._run_graph = compile_graph(onnx, shapes, threads, force_fp32=force_fp32)

    def __call__(self, crop: Image) -> Floats:
        """Return the features (C, height, width) of `crop`. They are valid until the next call."""
        features: Floats = self._run_graph(crop[None])[0][0]
        return features
