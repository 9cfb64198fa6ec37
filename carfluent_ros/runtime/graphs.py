"""Loading of a bundle's stages on a back end."""

from collections.abc import Sequence

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from carfluent_ros.arrays import Floats
from carfluent_ros.errors import InputError
from carfluent_ros.runtime.backend import Backend, Graph
from carfluent_ros.runtime.bundle import Bundle
from carfluent_ros.runtime.manifest import StageSpec
from carfluent_ros.runtime.stage import Stage


def load_stage(
    model: Bundle, spec: StageSpec, backend: Backend, batch_sizes: Sequence[int]
) -> Stage:
    graphs = [
        Graph(
            onnx=model.networks[graph.file],
            name=graph.file.removesuffix(".onnx"),
            weights=_load_weights(model, graph.weights) if graph.weights else {},
            input_names=graph.input_names,
            force_fp32=graph.force_fp32,
            gate=graph.gate,
        )
        for graph in spec.graphs
    ]
    return Stage(backend, graphs, batch_sizes)


def _load_weights(model: Bundle, file_name: str) -> dict[str, Floats]:
    try:
        stored = load(model.networks[file_name])
    except SafetensorError as error:
        raise InputError(
            f"the bundle's {file_name} is damaged ({error}); train it again"
        ) from error
    for key, values in stored.items():
        if not np.isfinite(values).all():
            raise InputError(f"{key} in the bundle's {file_name} is not finite; train it again")
    return {key: values.astype(np.float32) for key, values in stored.items()}
