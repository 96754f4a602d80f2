"""The JSON Schema for editors and the parser know the same keys, and accept the same specs."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from rtcbuild.cli.main import main
from rtcbuild.runtime import dtypes
from rtcbuild.spec import SCHEMA
from rtcbuild.spec.arguments import ARGUMENT_KEYS, IM2COL_KEYS, TENSORMAP_KEYS
from rtcbuild.spec.backward import BACKWARD_KEYS
from rtcbuild.spec.kernels import BUDGET_KEYS, KERNEL_KEYS, LAUNCH_KEYS, TEST_KEYS
from rtcbuild.spec.modules import MODULE_KEYS
from rtcbuild.spec.reader import SPEC_KEYS
from rtcbuild.spec.settings import COMPILERS
from rtcbuild.spec.steps import STEP_KEYS
from tests.spec.samples import EVERY_KEY, read, refusal, render_all, slots
from tests.support.projects import REPOSITORY

DOCUMENT = json.loads(SCHEMA.read_text())
PARTS = {"spec": DOCUMENT, **DOCUMENT["$defs"]}
VALIDATOR = jsonschema.Draft202012Validator(DOCUMENT)
KEYS = {
    "spec": SPEC_KEYS,
    "kernel": KERNEL_KEYS,
    "module": MODULE_KEYS,
    "step": STEP_KEYS,
    "backward": BACKWARD_KEYS,
    "launch": LAUNCH_KEYS,
    "budget": BUDGET_KEYS,
    "test": TEST_KEYS,
    "array": ARGUMENT_KEYS,
    "renamed_field": (*ARGUMENT_KEYS, "name"),
    "tensormap": TENSORMAP_KEYS,
    "im2col": IM2COL_KEYS,
}
SPECS = [
    path.relative_to(REPOSITORY)
    for pattern in ("*.yaml", "examples/**/*.yaml", "benchmarks/**/*.yaml", "tests/**/*.yaml")
    for path in sorted(REPOSITORY.glob(pattern))
    if "tuning" not in path.name
]


def test_the_schema_is_well_formed():
    jsonschema.Draft202012Validator.check_schema(DOCUMENT)


@pytest.mark.parametrize("part", KEYS)
def test_schema_and_parser_have_the_same_keys(part):
    assert set(PARTS[part]["properties"]) == set(KEYS[part])
    assert PARTS[part]["additionalProperties"] is False


def test_schema_and_parser_have_the_same_words():
    assert set(PARTS["dtype"]["anyOf"][0]["enum"]) == set(dtypes.NAMES)
    assert set(DOCUMENT["properties"]["compiler"]["enum"]) == set(COMPILERS)


@pytest.mark.parametrize("path", SPECS, ids=str)
def test_every_spec_in_the_repository_is_valid(path):
    VALIDATOR.validate(yaml.safe_load((REPOSITORY / path).read_bytes()))


def test_the_list_of_specs_is_not_empty():
    assert {Path("kernels.yaml"), Path("examples/01_first/kernels.yaml")} <= set(SPECS)


def test_init_writes_a_spec_that_points_to_the_schema_and_meets_it(tmp_path):
    main(["init", str(tmp_path)])
    text = (tmp_path / "kernels.yaml").read_text()
    schema = json.loads((tmp_path / text.split("$schema=")[1].split()[0]).read_text())
    assert schema == DOCUMENT
    VALIDATOR.validate(yaml.safe_load(text))


def test_the_parser_takes_a_spec_with_every_key(tmp_path):
    used = {key for _, key in slots(yaml.safe_load(EVERY_KEY))}
    assert {key for keys in KEYS.values() for key in keys} <= used
    assert len(render_all(read(tmp_path, EVERY_KEY))) == 14


@pytest.mark.parametrize(
    "path",
    [
        "nope",
        "budget.registers",
        "kernels.tiled.dtype",
        "kernels.tiled.source",
        "kernels.tiled.launch.blocks",
        "kernels.tiled.launch.pdl",
        "kernels.tiled.launch.shared.size",
        "kernels.tiled.args.y.name",
        "kernels.tiled.args.p.type",
        "kernels.tiled.args.tile.align",
        "kernels.tiled.args.patches.im2col.box",
        "kernels.tiled.test.shape",
        "kernels.tiled.tune",
        "kernels.plain.compiler",
        "version",
    ],
)
def test_both_refuse_a_wrong_key_or_value(tmp_path, path):
    spec = place = yaml.safe_load(EVERY_KEY.replace("cdiv(n, 32)", "n"))
    assert VALIDATOR.is_valid(spec)
    read(tmp_path, json.dumps(spec))
    *parents, key = path.split(".")
    for parent in parents:
        place = place[parent]
    place[key] = "k.j2"
    assert not VALIDATOR.is_valid(spec)
    assert refusal(read, tmp_path, json.dumps(spec)).startswith("kernels.yaml:1: ")
