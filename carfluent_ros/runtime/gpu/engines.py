"""Building TensorRT engines, and keeping them on disk."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import onnx

from carfluent_ros.errors import InputError
from carfluent_ros.runtime.backend import BackendError
from carfluent_ros.system.atomic import atomic_write

Engine = TypeVar("Engine")
_DIGEST_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger("carfluent_ros")


def build_plan(trt: Any, logger: Any, model: onnx.ModelProto) -> bytes:
    """`trt` is the module. The network is strongly typed, so its graph alone sets the precision."""
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
    if not parser.parse(model.SerializeToString()):
        cause = parser.get_error(0).desc() if parser.num_errors else "no reason given"
        raise BackendError(f"TensorRT can't parse a network ({' '.join(cause.split())})")
    # TF32 would round float32 operands to ten bits.
    config.clear_flag(trt.BuilderFlag.TF32)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError("TensorRT can't build an engine; its own messages say why")
    return bytes(plan)


class EngineCache:
    """A file is a plan after its SHA-256, since TensorRT may crash on a damaged one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.built_count = 0
        self.reused_count = 0
        self.problem = ""
        """Why an engine could not be stored."""

    def load_engine(
        self, key: str, build: Callable[[], bytes], load: Callable[[bytes], Engine | None]
    ) -> Engine:
        """Return the engine of the plan under `key`. Build one if `load` gets none from that."""
        path = self.directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.engine"
        stored = self._read_plan(path)
        if stored and (engine := load(stored)) is not None:
            self.reused_count += 1
            return engine
        reason = "" if stored is None else "; the stored one is stale or damaged"
        _log.warning(
            "building TensorRT engine %d%s. This can take minutes; "
            "`carfluent build-engine` does it ahead of time",
            self.built_count + 1,
            reason,
        )
        plan = build()
        if (engine := load(plan)) is None:
            raise BackendError("TensorRT can't load the engine that it built; its messages say why")
        self.built_count += 1
        self._write_plan(path, plan)
        return engine

    def _read_plan(self, path: Path) -> bytes | None:
        """Return None if there is no file, and no bytes if it is damaged."""
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        digest, plan = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return plan if hashlib.sha256(plan).digest() == digest else b""

    def _write_plan(self, path: Path, plan: bytes) -> None:
        try:
            with atomic_write(path) as temporary:
                temporary.write_bytes(hashlib.sha256(plan).digest() + plan)
        except (InputError, OSError) as error:
            self.problem = f"can't store an engine in {self.directory} ({error.__cause__ or error})"
            _log.warning("%s, so every start will build it; set engine_cache", self.problem)
