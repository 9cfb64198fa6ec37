"""Execution of a stage: a list of graphs, connected by tensor name, on a batch of rows."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from carfluent_ros.arrays import Indices
from carfluent_ros.runtime.backend import (
    STATE_PREFIX,
    Backend,
    DeviceTensor,
    DeviceTensors,
    Graph,
    Shape,
)


class Program:
    """Graphs that are compiled for one batch size and bound to fixed tensors."""

    def __init__(
        self, backend: Backend, graphs: Sequence[Graph], batch_size: int, inputs: DeviceTensors
    ) -> None:
        """`inputs` holds a tensor for each input whose shape the graphs leave open."""
        self.tensors = dict(inputs)
        """Every input and output of every graph, by name."""
        self.output_names: dict[str, list[str]] = {}
        """By graph name."""
        launches = []
        for graph in graphs:
            bound = backend.bind_graph(graph, self.tensors, batch_size)
            self.tensors |= bound.outputs
            self.output_names[graph.name] = list(bound.outputs)
            launches.append(bound.launch)
        self.launch = backend.capture(launches)


@dataclass(frozen=True)
class StageResult:
    outputs: DeviceTensors
    state: DeviceTensors
    """The rows' next state. The caller stores it."""


class Stage:
    def __init__(
        self,
        backend: Backend,
        graphs: Sequence[Graph],
        batch_sizes: Sequence[int],
        image_shapes: Mapping[str, Shape] | None = None,
    ) -> None:
        """`batch_sizes` is ascending. `image_shapes` fixes uint8 inputs of variable size."""
        self._backend = backend
        self.graphs = graphs
        self.batch_sizes = batch_sizes

        def compile_program(size: int) -> Program:
            images = {
                name: backend.allocate((size, *shape), np.uint8)
                for name, shape in (image_shapes or {}).items()
            }
            return Program(backend, graphs, size, images)

        with ThreadPoolExecutor(backend.compile_threads) as pool:
            map_sizes = pool.map if backend.compile_threads > 1 else map
            self._programs = dict(
                zip(batch_sizes, map_sizes(compile_program, batch_sizes), strict=True)
            )
        self._tensors = self._programs[batch_sizes[0]].tensors
        self.output_names = self._programs[batch_sizes[0]].output_names
        self._state_inputs = {
            name.removeprefix(STATE_PREFIX): name
            for name in self._tensors
            if name.startswith(STATE_PREFIX)
        }

    @property
    def tensor_names(self) -> list[str]:
        return list(self._tensors)

    def get_row_shape(self, name: str) -> Shape:
        return tuple(self._tensors[name].shape[1:])

    def allocate_tensor(self, name: str, row_count: int) -> DeviceTensor:
        """Return `row_count` rows of zeros with the type and layout of the tensor `name`."""
        tensor = self._backend.allocate_like(self._tensors[name], row_count)
        tensor[:] = 0
        return tensor

    def allocate_state(self, row_count: int) -> DeviceTensors:
        """Return the initial state of `row_count` rows."""
        inputs = self._state_inputs
        return {name: self.allocate_tensor(inputs[name], row_count) for name in inputs}

    def run(
        self,
        inputs: Mapping[str, DeviceTensor],
        output_names: Sequence[str],
        state: DeviceTensors | None = None,
        rows: Indices | None = None,
    ) -> StageResult:
        """Run on N rows without synchronising, and without changing any argument.

        `inputs` are host arrays or device tensors with N rows; those that no graph reads are
        ignored. Row i continues from row `rows[i]` of `state`. The result is valid until the
        next run.
        """
        backend = self._backend
        inputs = {
            name: backend.to_device(values)
            for name, values in inputs.items()
            if name in self._tensors
        }
        row_count = len(next(iter(inputs.values())))
        device_rows = None if rows is None else backend.to_device(rows)
        result_names = {*output_names, *self._state_inputs} - inputs.keys()
        batches = list(self._split_rows(row_count))
        if len(batches) == 1:
            results = {name: batches[0][2].tensors[name][:row_count] for name in result_names}
            copied = {}
        else:
            results = copied = {
                name: backend.allocate_like(self._tensors[name], row_count) for name in result_names
            }
        for start, stop, program in batches:
            tensors = program.tensors
            count = stop - start
            for name, values in inputs.items():
                tensors[name][:count] = values[start:stop]
            if state is not None and device_rows is not None:
                batch_rows = device_rows[start:stop]
                for name, input_name in self._state_inputs.items():
                    backend.gather_rows(state[name], batch_rows, tensors[input_name][:count])
            program.launch()
            for name, values in copied.items():
                values[start:stop] = tensors[name][:count]
        results |= inputs
        return StageResult(
            {name: results[name] for name in output_names},
            {name: results[name] for name in self._state_inputs},
        )

    def _split_rows(self, row_count: int) -> Iterator[tuple[int, int, Program]]:
        """Yield the start and stop of each batch, and its program, which may have spare rows."""
        start = 0
        while start < row_count:
            remaining = row_count - start
            if self._backend.is_gpu:
                sizes = [size for size in self.batch_sizes if size >= remaining]
                size = sizes[0] if sizes else self.batch_sizes[-1]
            else:
                sizes = [size for size in self.batch_sizes if size <= remaining]
                size = sizes[-1] if sizes else self.batch_sizes[0]
            yield start, min(start + size, row_count), self._programs[size]
            start += size
