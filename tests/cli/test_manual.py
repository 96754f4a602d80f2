"""docs/commands.md has every command, flag and JSON key, and no flag that does not exist."""

import json
import re

import pytest

from rtcbuild.bundles.diff import GATES
from rtcbuild.cli.main import SUMMARIES, command_parser
from tests.bundles.samples import kernel, run, write
from tests.support.projects import REPOSITORY

PAGE = (REPOSITORY / "docs/commands.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^## `rtcbuild (\w+)`$(.*?)(?=^## |\Z)", PAGE))


def test_each_command_has_a_section():
    assert list(SECTIONS) == list(SUMMARIES)


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_command_s_table_has_exactly_its_flags(name):
    flags = {flag for action in command_parser(name)[1]._actions for flag in action.option_strings}
    cells = " ".join(re.findall(r"(?m)^\| (`-.*?) \|", SECTIONS[name]))
    assert set(re.findall(r"`(-[-\w]+)", cells)) == flags - {"-h", "--help"}


def test_json_keys_and_gates_are_described(tmp_path, capsys):
    old, new = write(tmp_path / "old", kernel()), write(tmp_path / "new", kernel(registers=40))
    inspected, compared, extracted = (
        json.loads(run(capsys, *command, "--json")[1])
        for command in (["inspect", old], ["diff", old, new], ["extract", old, "-o", tmp_path / "out"])
    )
    own = inspected["images"][0].keys() - set(kernel()[1][0].FIELDS)
    keys = {
        "inspect": {*inspected, *own, *inspected["kernels"][0], *inspected["gpus"][0]},
        "diff": {*compared, *compared["changes"][0], *GATES},
        "extract": {*extracted, *extracted["files"][0]},
    }
    assert [(name, key) for name in keys for key in keys[name] if f"`{key}`" not in SECTIONS[name]] == []
