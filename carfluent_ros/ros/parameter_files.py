"""What rclpy doesn't tell of a node's parameter files: whom each name in them was meant for."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from carfluent_ros.errors import InputError


def names_meant_for(node: str, arguments: Sequence[str]) -> set[str]:
    """The first words of the parameters under the name of `node`, which is fully qualified.

    Those under a wildcard alone may be for other nodes.
    """
    names: set[str] = set()
    for flag, file in itertools.pairwise(arguments):
        if flag == "--params-file":
            blocks = dict(_blocks(_read(Path(file)), ""))
            named = [path for path in blocks if path.rpartition("/")[2] == node.rpartition("/")[2]]
            ours = [path for path in named if _matches(path, node)]
            if named and not ours:
                raise InputError(
                    f"{file} is for {named[0]}, and this node is {node}; "
                    "put /**/ before the name in the file"
                )
            names |= {str(name).partition(".")[0] for path in ours for name in blocks[path]}
    return names


def _read(file: Path) -> Any:
    try:
        return yaml.load(file.read_bytes(), yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"can't read {file}: {' '.join(str(error).split())}") from error


def _blocks(document: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for key, inner in document.items() if isinstance(document, dict) else ():
        if key == "ros__parameters" and isinstance(inner, dict):
            yield path, inner
        else:
            yield from _blocks(inner, f"{path}/{key.strip('/')}")


def _matches(path: str, node: str) -> bool:
    pattern = re.escape(path).replace(r"/\*\*", r"(/\w+)*").replace(r"/\*", r"/\w+")
    return re.fullmatch(pattern, node) is not None
