"""The node's parameters, all declared from `NodeSettings`."""

import difflib
import sys
from collections.abc import Mapping
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from carfluent_ros.errors import InputError
from carfluent_ros.ros.parameter_files import names_meant_for
from carfluent_ros.ros.settings import CameraSettings, NodeSettings
from carfluent_ros.settings import LIVE

_CAMERAS = "cameras"
_MISSPELT = 2
"""A name within so many letters of one of ours is a slip, even among other nodes' parameters."""
_ROS_OWN = ("qos_overrides.", "start_type_description_service")


class Parameters:
    def __init__(self, node: Node) -> None:
        """Raises `InputError` for a name or a value that can't be right."""
        self._node = node
        # rclpy has no public list of what it was given, and would ignore a misspelt name.
        given = {name: each.value for name, each in node._parameter_overrides.items()}
        self._fields = _fields(given)
        self._check_names([name for name in given if name not in self._fields])
        _settings({name: given[name] for name in given if name in self._fields})
        for name, field in self._fields.items():
            node.declare_parameter(name, field.default, _descriptor(name, field))

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def read(self, changes: Mapping[str, Any] | None = None) -> NodeSettings:
        values = {name: self._node.get_parameter(name).value for name in self._fields}
        return _settings({**values, **(changes or {})})

    def _check_names(self, others: list[str]) -> None:
        ours = {_CAMERAS, *names_meant_for(self._node.get_fully_qualified_name(), sys.argv)}
        known = [*self._fields, "use_sim_time", f"{_CAMERAS}.<name>.image_topic"]
        for name in others:
            if self._node.has_parameter(name) or name.startswith(_ROS_OWN):
                continue
            (nearest,) = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
            problem = f"there is no parameter {name!r}; the nearest is {nearest!r}"
            edits = sum(each[0] != " " for each in difflib.ndiff(nearest, name.lower()))
            if edits <= _MISSPELT or name.partition(".")[0] in ours:
                raise InputError(problem)
            self._node.get_logger().warning(f"{problem}; taking it for another node's")


def _fields(given: Mapping[str, Any]) -> dict[str, FieldInfo]:
    fields = {name: each for name, each in NodeSettings.model_fields.items() if name != _CAMERAS}
    for words in (name.split(".") for name in given):
        if len(words) == 3 and words[0] == _CAMERAS:
            for name, field in CameraSettings.model_fields.items():
                fields[f"{_CAMERAS}.{words[1]}.{name}"] = field
    return fields


def _settings(values: Mapping[str, Any]) -> NodeSettings:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        *path, last = name.split(".")
        block = nested
        for step in path:
            block = block.setdefault(step, {})
        block[last] = value
    return NodeSettings.checked(**nested)


def _descriptor(name: str, field: FieldInfo) -> ParameterDescriptor:
    # Loosely typed, so that `1` serves for `1.0`; the settings check the values.
    descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True)
    if name not in LIVE:
        descriptor.additional_constraints = "Changes only while the node is unconfigured."
    bounds = {
        kind: getattr(rule, kind)
        for rule in field.metadata
        for kind in ("ge", "gt", "le", "lt")
        if hasattr(rule, kind)
    }
    low, high = bounds.get("ge", bounds.get("gt")), bounds.get("le", bounds.get("lt"))
    if low is not None and field.annotation is int:
        top = sys.maxsize if high is None else high
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=top)]
    elif low is not None:
        top = sys.float_info.max if high is None else high
        span = FloatingPointRange(from_value=float(low), to_value=float(top))
        descriptor.floating_point_range = [span]
    return descriptor
