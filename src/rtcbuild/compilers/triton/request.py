"""What Triton is asked to compile, read from a job's options. `render/triton.py` writes them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class TritonArgument(NamedTuple):
    """An entry of `args`. `kind` is "in", "written", "scalar" or "null"; `value` is a scalar's, if it is fixed."""

    name: str
    kind: str
    dtype: str | None
    divisible: bool
    value: bool | int | float | None


@dataclass(frozen=True)
class TritonRequest:
    function: str
    arguments: Sequence[TritonArgument]
    values: Mapping[str, Any]  # The axes and build-time lets. A dtype is a list of its name.


def read_request(options: Sequence[str]) -> TritonRequest:
    function, *words = options
    pairs = [word.partition("=")[::2] for word in words]
    return TritonRequest(
        function,
        [TritonArgument(name[4:], *json.loads(text)) for name, text in pairs if name.startswith("arg:")],
        {name: json.loads(text) for name, text in pairs if not name.startswith("arg:")},
    )
