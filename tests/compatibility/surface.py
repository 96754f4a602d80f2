"""Lists what users can depend on, one fact a line. `python -m tests.compatibility.surface` prints it."""

import argparse
import ast
import inspect
import json
import re
from pathlib import Path

import rtcbuild
from rtcbuild.cli.main import SUMMARIES, command_parser
from rtcbuild.runtime import dtypes
from rtcbuild.spec import SCHEMA

PACKAGE = Path(rtcbuild.__file__).parent
# Users get these from other objects, so their constructors are private.
RECEIVED = {"Bundle", "Kernel", "Image", "Plan", "Stream", "Event"}


def parameters(name, function):
    yield f"python {name}()"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = (
            f"{position}: " if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD) else ""
        )
        if parameter.name != "self":
            yield f"python {name}({place}{parameter.replace(annotation=parameter.empty)})"


def python_names():
    for name in rtcbuild.__all__:
        value = getattr(rtcbuild, name)
        if not isinstance(value, type):
            yield from parameters(name, value)
            continue
        yield f"python {name}" + " is an Error" * issubclass(value, rtcbuild.Error)
        if not issubclass(value, Exception):
            yield from () if name in RECEIVED else parameters(name, value)
            for member in (member for member in dir(value) if not member.startswith("_")):
                found = getattr(value, member)
                yield from parameters(f"{name}.{member}", found) if callable(found) else [f"python {name}.{member}"]
    for framework in ("torch", "jax"):  # By their source, since neither need be installed.
        for node in ast.parse((PACKAGE / framework / "__init__.py").read_text(encoding="utf-8")).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and not node.decorator_list:
                yield from (f"python {framework}.{node.name}({i}: {arg.arg})" for i, arg in enumerate(node.args.args))


def flags():
    for command in SUMMARIES:
        for action in command_parser(command)[1]._actions:
            if not isinstance(action, argparse._HelpAction):
                for word in action.option_strings or [action.metavar or action.dest]:
                    yield f"command {command} {word}"
                    yield from (f"command {command} {word} {choice}" for choice in action.choices or ())


def spec_keys(node, owner="top"):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if key == "properties":
            yield from (f"spec {owner} {name}" for name in value)
        if key == "$defs":
            for name, definition in value.items():
                yield from spec_keys(definition, name)
        elif isinstance(value, dict | list):
            yield from spec_keys(value, owner)


def stored_codes():
    """Bundles hold these by number."""
    table = (PACKAGE / "core" / "ops.h").read_text(encoding="ascii")
    for code, (name, operands) in enumerate(re.findall(r'^OP\((\w+), ("\w*")', table, re.MULTILINE)):
        yield f"instruction {code} {name} {operands}"
    yield from (f"dtype {code} {name}" for name, code in dtypes.CODES.items())


def surface():
    schema = json.loads(SCHEMA.read_text(encoding="utf-8"))
    return list(dict.fromkeys([*python_names(), *flags(), *spec_keys(schema), *stored_codes()]))


if __name__ == "__main__":
    print("\n".join(surface()))
