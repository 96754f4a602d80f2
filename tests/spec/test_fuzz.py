"""Damaged specs, expressions and templates are either accepted or refused with a place: nothing else is raised."""

import json
import random
import re

import pytest
import yaml

from rtcbuild.runtime.errors import SpecError
from tests.spec.samples import EVERY_KEY, read, render_all, slots

ROUNDS = 150
TOKEN = re.compile(r"\w+|\{[{%]|[}%]\}|\s+|.")
ODD = [
    *"()[]{}<>,:;*&!|#'\"\\\t\n-.=~?%@`\0\x85\u2028\ufeffé²٣",
    *("", ": ", ", ", "- ", "<<", "...", ":=", "{{", "}}", "{%", "%}", "{#", "null", "true", "1e999", "1j", "-1", "0"),
    *("9" * 20, "9" * 5000, "0x", " if ", " else ", " in ", " not ", " and ", "**", "//", "==", "arch", "sm_count"),
]
ATOMS = [
    *("T", "U", "O", "op", "mode", "BLOCK", "TILE", "VEC", "cc", "arch", "n", "x", "pitch", "float16", "half", "add"),
    *("0", "-1", "64", "1.5", "true", "'add'", "''", "'sm_80'", "9223372036854775807"),
]
FORMS = [
    *(f"(@ {op} @)" for op in ("+", "*", "//", "%", "**", "<<", "==", "!=", "<", "and", "or", "in")),
    *(f"(@).{name}" for name in ("size", "acc", "label", "value", "name", "M")),
    *("(-@)", "(not @)", "(@ if @ else @)", "(@ in [@, @])", "(@ == @ < @)", "cdiv(@, @)", "max(@, @)", "stride(@, @)"),
]
TEMPLATE = """\
{% macro f(a, b=2) -%} {{ a ~ b }}{{ caller() if caller }} {%- endmacro %}
{% set ns = namespace(total=0) %}{# A comment. #}
{% for i in range(VEC) if i is odd %}{% set ns.total = ns.total + i * BLOCK %}{{ loop.index }}{% else %}-{% endfor %}
{% if op == "add" and T in [float16] %}{{ T.acc }}{% elif TILE.M > 1 %}{{ "%d" % TILE["N"] }}{% endif %}
{% call f(symbol[1:]) %}{{ [1, 2] | map("string") | join(", ") | indent(2) }}{% endcall %}
{% include "part.j2" %}{% raw %}{{1, 2}}{% endraw %}
"""


def damaged(text, rng):
    tokens = TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.randrange(len(tokens))
        tokens[index] = rng.choice(["", tokens[index]]) + rng.choice(rng.choice([ODD, tokens]))
    return "".join(tokens)


def expression(rng, depth=3):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    return re.sub("@", lambda _: expression(rng, depth - 1), rng.choice(FORMS))


def damaged_text(rng):
    return damaged(EVERY_KEY, rng), ""


def moved_values(rng):
    spec = yaml.safe_load(EVERY_KEY.replace("cdiv(n, 32)", "n"))
    places = list(slots(spec))
    (container, key), (other, other_key) = rng.sample(places, 2)
    value = rng.choice(
        [other[other_key], {other_key: other[other_key]}, [container[key]], [], {}, None, rng.choice(ODD)]
    )
    container[key] = json.loads(json.dumps(value))
    return json.dumps(spec), ""


def random_expression(rng):
    old = rng.choice(["16 // T.size", "cc >= 80", "n > 0", "n + 1", "float32 if T == float16 else T"])
    text = expression(rng)
    return EVERY_KEY.replace(old, json.dumps(damaged(text, rng) if rng.random() < 0.2 else text)), "{{ VEC }} {{ O }}"


def damaged_template(rng):
    return EVERY_KEY, damaged(TEMPLATE, rng) if rng.random() < 0.7 else f"{{{{ {expression(rng)} }}}}"


def accepted(root, spec, template):
    try:
        images = render_all(read(root, spec.encode(), {"k.j2": template.encode(), "part.j2": "{{ cc }}"}))
    except SpecError as problem:
        assert re.match(r"\S*(kernels\.yaml|k\.j2|part\.j2):[1-9][0-9]*: \S", str(problem))
        assert len(str(problem)) < 1500
        return False
    for number in range(1, images[0].source.count("\n") + 1):
        assert images[0].locate(number).file in ("kernels.yaml", "k.j2", "part.j2")
    return True


@pytest.mark.parametrize("make", [damaged_text, moved_values, random_expression, damaged_template])
def test_only_located_errors_are_raised(tmp_path, make):
    outcomes = {accepted(tmp_path, *make(random.Random(seed))) for seed in range(ROUNDS)}
    assert outcomes == {True, False}
