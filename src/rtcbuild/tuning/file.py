"""Reads and writes the tuning file.

It is YAML with one line for each measured shape, so that a new measurement is a small diff. Only `choice` and `up_to`
reach a bundle. `shape` and `microseconds` are the evidence, and tell `rtcbuild tune` what it has already done.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from rtcbuild.bundles.atomic import replacing
from rtcbuild.runtime.errors import SpecError
from rtcbuild.runtime.targets import describe_capability, parse_capability, parse_targets
from rtcbuild.spec.messages import quote, suggestion
from rtcbuild.spec.model import Label, Location, Spec
from rtcbuild.text.decoding import read_text
from rtcbuild.tuning.results import Result, Winner

VERSION = 1
_MAX_BYTES = 16 << 20
_MAX_DEPTH = 16
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HEADER = """\
# Written by `rtcbuild tune` and read by `rtcbuild build`. Commit it.
# A call takes the first winner whose `up_to` its sizes do not exceed."""


def tuning_path(spec: Spec) -> Path:
    return spec.path.with_name(f"{spec.path.stem}.tuning.yaml")


def write_results(path: Path, results: Sequence[Result]) -> None:
    lines = [_HEADER, f"version: {VERSION}", "gpus:" if results else "gpus: []"]
    for gpu, capability in sorted({(result.gpu, result.capability) for result in results}):
        lines += [f"- name: {_flow(gpu)}", f"  capability: {_flow(capability)}", "  results:"]
        for result in results:
            if (result.gpu, result.capability) == (gpu, capability):
                lines += _result_lines(result)
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def _result_lines(result: Result) -> Iterator[str]:
    yield f"  - kernel: {_flow(result.kernel)}"
    yield f"    axes: {_flow(result.axes)}"
    yield f"    target: {result.target}"
    yield f"    fingerprint: {json.dumps(result.fingerprint)}"
    yield "    winners:"
    for winner in result.winners:
        fields = {key: getattr(winner, key) for key in ("choice", "up_to", "shape", "microseconds")}
        yield f"    - {_flow({key: value for key, value in fields.items() if value not in (None, {})})}"


def _flow(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    style = '"' if isinstance(value, str) and not re.fullmatch(r"\w[\w ]*", value) else None
    return yaml.safe_dump([value], default_flow_style=True, default_style=style, width=1 << 30).strip()[1:-1]


def read_results(path: Path) -> tuple[Result, ...]:
    """Return what a tuning file holds, or nothing if there is no such file. Raises SpecError."""
    if not path.exists():
        return ()
    text = read_text(path, path.name, _MAX_BYTES, strict=True)
    reader = _ResultReader(path.name)
    try:
        reader.check_outline(text)
        root = yaml.compose(text, _Loader)
        return () if root is None else tuple(reader.results(root))
    except yaml.YAMLError as problem:
        mark = getattr(problem, "problem_mark", None)
        reason = getattr(problem, "problem", None) or "this is not YAML"
        raise reader.error(mark.line if mark else 0, reason) from None


class _ResultReader:
    """Turns YAML nodes into results, so that every complaint has a line."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._scalars = yaml.constructor.SafeConstructor()

    def error(self, line: int, message: str) -> SpecError:
        return SpecError(f"{self._name}:{line + 1}: {message}. Mend the file, or delete it and run `rtcbuild tune`")

    def check_outline(self, text: str) -> None:
        """Refuse what would make reading slow or deep, before any tree is built."""
        if conflict := re.search(r"^<{7} ", text, re.MULTILINE):
            raise self.error(text.count("\n", 0, conflict.start()), "a merge conflict was left here")
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise self.error(
                    event.start_mark.line if event.start_mark else 0, "a tuning file has no aliases and no deep nesting"
                )

    def results(self, root: yaml.Node) -> Iterator[Result]:
        version = self._mapping(root).get("version")
        if version is not None and (number := self._scalar(version, int)) > VERSION:
            raise SpecError(
                f"{self._name}:{version.start_mark.line + 1}: this tuning file has version {number}, "
                f"and this rtcbuild reads version {VERSION}; upgrade rtcbuild"
            )
        for node in self._sequence(self._fields(root, "version", "gpus")["gpus"]):
            gpu = self._fields(node, "name", "capability", "results")
            try:
                capability = describe_capability(parse_capability(self._text(gpu["capability"])))
            except ValueError as problem:
                raise self.error(gpu["capability"].start_mark.line, str(problem)) from None
            for item in self._sequence(gpu["results"]):
                yield self._result(item, self._text(gpu["name"]), capability)

    def _result(self, node: yaml.Node, gpu: str, capability: str) -> Result:
        fields = self._fields(node, "kernel", "axes", "target", "fingerprint", "winners")
        try:
            (target,) = parse_targets(self._text(fields["target"]))
        except ValueError:
            raise self.error(fields["target"].start_mark.line, "one target is needed here, such as sm_90") from None
        return Result(
            gpu=gpu,
            capability=capability,
            kernel=self._text(fields["kernel"]),
            axes=self._labels(fields["axes"]),
            target=target.name,
            fingerprint=self._text(fields["fingerprint"]),
            winners=tuple(self._winner(item) for item in self._sequence(fields["winners"])),
            at=Location(self._name, node.start_mark.line + 1),
        )

    def _winner(self, node: yaml.Node) -> Winner:
        fields = self._fields(node, "choice", optional=("up_to", "shape", "microseconds"))
        return Winner(
            choice=self._labels(fields["choice"]),
            up_to=self._sizes(fields.get("up_to")),
            shape=self._sizes(fields.get("shape")),
            microseconds=self._scalar(fields["microseconds"], float, int) if "microseconds" in fields else None,
            at=Location(self._name, node.start_mark.line + 1),
        )

    def _labels(self, node: yaml.Node) -> dict[str, Label]:
        return {name: self._scalar(value, str, int, float, bool) for name, value in self._mapping(node).items()}

    def _sizes(self, node: yaml.Node | None) -> dict[str, int]:
        sizes = {}
        for name, value in self._mapping(node).items() if node else ():
            sizes[name] = self._scalar(value, int)
            if not 0 <= sizes[name] < 2**63:
                raise self.error(value.start_mark.line, f"the size of {quote(name)} must be from 0 to 2**63 - 1")
        return sizes

    def _fields(self, node: yaml.Node, *required: str, optional: Sequence[str] = ()) -> dict[str, yaml.Node]:
        fields, known = self._mapping(node), (*required, *optional)
        for key, value in fields.items():
            if key not in known:
                raise self.error(value.start_mark.line, f"unknown key {quote(key)}{suggestion(key, known)}".rstrip("?"))
        for key in required:
            if key not in fields:
                raise self.error(node.start_mark.line, f"the key {quote(key)} is missing")
        return fields

    def _mapping(self, node: yaml.Node) -> dict[str, yaml.Node]:
        if not isinstance(node, yaml.MappingNode):
            raise self.error(node.start_mark.line, "a mapping is needed here")
        mapping = {}
        for key, value in node.value:
            if (name := self._text(key)) in mapping:
                raise self.error(key.start_mark.line, f"the key {quote(name)} is given twice")
            mapping[name] = value
        return mapping

    def _sequence(self, node: yaml.Node) -> list[yaml.Node]:
        if not isinstance(node, yaml.SequenceNode):
            raise self.error(node.start_mark.line, "a list is needed here")
        return list(node.value)

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self.error(node.start_mark.line, "a single value is needed here")
        return str(node.value)

    def _scalar(self, node: yaml.Node, *types: type) -> Any:
        text = self._text(node)
        try:
            value = self._scalars.construct_object(node)  # type: ignore[no-untyped-call,unused-ignore]
        except (ValueError, KeyError, AttributeError):
            value = None
        if type(value) not in types:
            needed = {str: "a label", int: "an integer", float: "a number"}[types[0]]
            raise self.error(node.start_mark.line, f"{needed} is needed here, not {quote(text)}")
        return value
