"""What keeps the source easy to read, where no linter holds it."""

import ast
from collections import Counter

from tests.support.projects import REPOSITORY

PACKAGE = REPOSITORY / "src" / "rtcbuild"


def test_no_class_name_is_used_twice():
    modules = [ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")]
    names = Counter(node.name for module in modules for node in ast.walk(module) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_lines_of_c_are_no_longer_than_those_of_python():
    too_long = [
        f"{path.relative_to(PACKAGE)}:{number}"
        for part in ("core", "export", "runtime")
        for path in (PACKAGE / part).rglob("*.[ch]")
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1)
        if len(line) > 120
    ]
    assert too_long == []
