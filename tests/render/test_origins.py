"""Each rendered line maps back to the line that made it, so that a compiler's errors can point there."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.spec.samples import read, render, render_all, spec_text
from tests.support.projects import make_project


def places(image):
    origins = [image.locate(number) for number in range(1, image.source.count("\n") + 1)]
    return [f"{origin.file}:{origin.line}" for origin in origins]


def signed(name, text):
    """Replace each `@` by the file and line that it is on, which is then what its rendered line must map to."""
    return "\n".join(line.replace("@", f"<{name}:{number}>") for number, line in enumerate(text.split("\n"), 1))


def check(root, template, **files):
    files = {name: signed(name, text).encode() for name, text in {"k.j2": template, **files}.items()}
    (image,) = render(root, files.pop("k.j2"), files=files)
    found = [re.search(r"<(.+?:\d+)>", line) for line in image.source.split("\n")[:-1]]
    assert any(found)
    assert [place for place, mark in zip(places(image), found, strict=True) if mark] == [m[1] for m in found if m]


@pytest.mark.parametrize(
    "template",
    [
        "@\n{% for i in range(3) %}\n@ {{ i }}\n{% if i == 1 %}\n@\n{% else %}\n@\n{% endif %}\n{% endfor %}\n@",
        "@\n{#\n\n#}\n@\n{%- if true -%}\n\n\n @\n@\n{%- endif %}\n@",
        "{{ [1,\n 2] | sum }}\n@\n{% set a = 1 -%}\n\n@",
        "{% raw %}\n@ {{\n@\n{% endraw %}\n@\n{%- raw -%}\n\n@\n@\n{%- endraw -%}\n\n@\n@",
        "{% macro f() %}\n  @\n  @\n{% endmacro %}\n@\n{{ f() | trim | indent(4) }}\n@",
        "{% macro f() %}\n@\n{{ caller() }}\n@\n{% endmacro %}\n{% call f() %}\n@\n{% endcall %}\n@",
        "{% set kept %}\n@\n@\n{% endset %}\n@\n{{ kept }}\n{% filter lower %}\n@\n{% endfilter %}",
        "@\x0c\n@\u2028\n@",
        "{% macro f() %}abc{% endmacro %}\n{% if f() | length == 3 %}\n@\n@\n{% else %}\n@\n{% endif %}\n@",
    ],
)
def test_lines_map_through_jinjas_constructs(tmp_path, template):
    check(tmp_path, template)


def test_lines_map_into_other_files(tmp_path):
    template = "{% extends 'base' %}\n{% block b %}\n@\n{{ super() }}\n{% include 'part' %}\n@\n{% endblock %}"
    check(tmp_path, template, base="@\n{% block b %}\n@\n{% endblock %}\n@", part="\n@\n@\n")


def test_headers_prelude_and_source_each_map_to_their_own_file(tmp_path):
    text = spec_text("dtypes: float16\nprelude: |\n  // One.\n  using U = {{ T }};").replace("template:", "source:")
    (image,) = render_all(read(tmp_path, text, {"k.j2": "a\n\nb"}))
    assert places(image) == ["kernels.yaml:3", "kernels.yaml:7", "kernels.yaml:8", "k.j2:1", "k.j2:2", "k.j2:3"]
    assert image.locate(3).text == "using U = {{ T }};"
    assert image.locate(99) == image.locate(6)


def test_a_value_of_several_lines_maps_to_where_it_is_pasted(tmp_path):
    (image,) = render(tmp_path, "a\n{{ body }}\nb", r'params: {body: {one: "x;\ny;\nz;"}}')
    assert places(image) == ["k.j2:1", "k.j2:2", "k.j2:2", "k.j2:2", "k.j2:3"]


GAP = st.sampled_from(["", "\n", "\n\n  "])
TRIM = st.sampled_from(["", "-"])
BLOCKS = st.sampled_from(
    [("if true", "endif"), ("if false", "endif"), ("for i in range(2)", "endfor"), ("filter trim", "endfilter")]
)
TEMPLATES = st.recursive(
    st.sampled_from(["@\n", "  @", "{{ cc }} @\n", "\n", "{# a\nb #}", "{{- cc -}}", "{#- a\n-#}\n"]),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        st.builds(
            lambda tags, a, b, gap, body: f"{{%{a} {tags[0]}{gap} {b}%}}{gap}{body}{{%{b} {tags[1]} {a}%}}{gap}",
            *(BLOCKS, TRIM, TRIM, GAP, inner),
        ),
    ),
    max_leaves=10,
)


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(template=TEMPLATES)
def test_lines_map_through_any_nesting_and_trimming(tmp_path_factory, template):
    check(tmp_path_factory.getbasetemp() / "origins", template + "\n@")


def test_a_compile_error_names_the_line_of_the_included_template(tmp_path):
    template = """
        extern "C" __global__ void {{ symbol }}({{ T }}* x) {
        {% for i in range(3) %}
          x[{{ i }}] = 0;
        {% endfor %}
        {% include "part.j2" %}
        }
    """
    files = {"k.j2": template, "part.j2": "{# A comment\nof two lines. #}\nx[0] = missing;\n"}
    process = make_project(tmp_path, spec_text("dtypes: float16"), files).cli("build", "kernels.yaml")
    assert process.returncode == 1
    assert re.search(r"^part\.j2:3: error: .*missing", process.stderr, re.MULTILINE)
