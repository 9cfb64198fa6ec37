"""The stages of a bundle: their graphs in order, and the export of the weight-free ones."""

from collections.abc import Callable

from carfluent_ros.aog.crop import CROP_MARGINS
from carfluent_ros.learning.models.aog.graphs import (
    define_part_proposals_graph,
    define_temporal_parse_graph,
)
from carfluent_ros.learning.models.dense_flow import define_dense_flow_graph
from carfluent_ros.learning.models.manoeuvres import define_manoeuvres_graph
from carfluent_ros.learning.models.panels.graphs import define_panels_graph
from carfluent_ros.learning.models.patch_flow import define_patch_flow_graph
from carfluent_ros.learning.models.signals.graphs import (
    define_brake_gate_graph,
    define_reference_patch_graph,
    define_signals_graph,
)
from carfluent_ros.learning.models.tracing import GraphDefinition, export_graph
from carfluent_ros.runtime.bundle import BRAKES, GRAPH_WEIGHTS, LAMPS, PARTS, READERS
from carfluent_ros.runtime.manifest import GraphSpec, StageSpec, StageSpecs

DEFINITIONS: dict[str, Callable[[], GraphDefinition]] = {
    "patch_flow.onnx": define_patch_flow_graph,
    "part_proposals.onnx": define_part_proposals_graph,
    "dense_flow.onnx": define_dense_flow_graph,
    "temporal_parse.onnx": define_temporal_parse_graph,
    "panels.onnx": define_panels_graph,
    "reference_patch.onnx": define_reference_patch_graph,
    "brake_gate.onnx": define_brake_gate_graph,
    "signals.onnx": define_signals_graph,
    "manoeuvres.onnx": define_manoeuvres_graph,
}

STAGES = StageSpecs(
    flow=StageSpec(graphs=[GraphSpec(file="patch_flow.onnx", force_fp32=True)]),
    parse=StageSpec(
        graphs=[
            GraphSpec(file=PARTS),
            GraphSpec(file="part_proposals.onnx", weights=GRAPH_WEIGHTS, force_fp32=True),
            GraphSpec(file="dense_flow.onnx", gate="needs_flow", force_fp32=True),
            GraphSpec(file="temporal_parse.onnx", weights=GRAPH_WEIGHTS, force_fp32=True),
            GraphSpec(file="panels.onnx", weights=READERS, force_fp32=True),
        ]
    ),
    signals=StageSpec(
        graphs=[
            GraphSpec(file="reference_patch.onnx", force_fp32=True),
            GraphSpec(file=LAMPS, input_names={"now": "patch", "before": "reference_patch"}),
            GraphSpec(file="brake_gate.onnx", force_fp32=True),
            GraphSpec(file=BRAKES, gate="needs_brake_network"),
            GraphSpec(file="signals.onnx", weights=READERS, force_fp32=True),
        ],
        min_interval_s=0.045,
    ),
    manoeuvres=StageSpec(
        graphs=[GraphSpec(file="manoeuvres.onnx", weights=READERS, force_fp32=True)],
        min_interval_s=0.15,
    ),
    crop_margins=CROP_MARGINS,
)


def export_stage_graphs() -> dict[str, bytes]:
    """Return the weight-free graphs of `STAGES`, by file name."""
    return {name: export_graph(define_graph()) for name, define_graph in DEFINITIONS.items()}
