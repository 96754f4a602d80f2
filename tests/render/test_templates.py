"""What a template sees, and the source, entry and options that come of it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from rtcbuild.plan import plan
from rtcbuild.render import Renderer
from rtcbuild.runtime import dtypes
from tests.spec.samples import HEAD, read, refusal, render, render_all, spec_text
from tests.support.projects import make_project, succeeded

AXES = """
    dtypes: {T: {h: float16}}
    params:
      op: {add: a + b}
      MASK: {low: 0xff}
      FAST: true
      EPS: 1e-5
      TILE: {small: {M: 64, items: false}}
    let: {VEC: 16 // T.size, O: T.acc}
"""


def last_lines(images):
    return [image.source.splitlines()[-1] for image in images]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ T }}(v) {{ T.name }} {{ T.label }} {{ T.size }}", "__half(v) float16 h 2"),
        ("{{ T.acc }} {{ O }} {{ O.size }} {{ VEC * 2 }}", "float float 4 16"),
        ("{{ op }}, {{ op.label }}, {{ op | upper }}", "a + b, add, A + B"),
        ('{{ op == "add" }} {{ op in ["add"] }} {{ {"add": 1}[op] }}', "true true 1"),
        ('{{ T == "h" }} {{ T == "float16" }} {{ T == float32 }} {{ T != "half" }}', "true true false false"),
        ("{{ MASK }} {{ MASK + 1 }} {{ EPS }}", "0xff 256 1e-05"),
        ('{{ TILE.M }} {{ TILE["M"] }} {{ TILE.items }} {{ TILE == "small" }}', "64 64 false true"),
        ('{{ FAST }} {{ not FAST }} {{ "is_" ~ FAST }} {{ [T, FAST] | join(",") }}', "true false is_true __half,true"),
        ("{{ arch }} {{ cc }}", "sm_80 80"),
        ('{{ arch == "8.0" }} {{ "SM_80" == arch }} {{ arch != 80 }} {{ arch in ["80"] }}', "true true false true"),
        ('{{ arch == "sm_90a" }} {{ "80" in arch }} {{ {"sm_80": 1}[arch] }}', "false true 1"),
        ('{% set n = 4 %}{{ n == "auto" }} {{ VEC in ["auto", 4] }} {{ VEC not in [8] }}', "false false false"),
        ("{{ cdiv(5, 2) }} {{ next_pow2(5) }} {{ min(1, 2) }}", "3 8 1"),
        ('a{{ "," if false }}<{{ "&" }}', "a<&"),
        ("{% raw %}{{1, 2}}{% endraw %}", "{{1, 2}}"),
        ("{% set l = [] %}{% for i in range(9) if i is odd %}{% do l.append(i) %}{% endfor %}{{ l[1:] | sum }}", "15"),
        ("{% for i in range(9) %}{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}", "01"),
    ],
)
def test_what_a_template_sees(tmp_path, template, text):
    assert last_lines(render(tmp_path, template, AXES)) == [text]


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ('VEC == "8"', "write 8 without quotes"),
        ('"True" != FAST', "write true without quotes"),
        ('TILE.M in ["32", "64"]', "write 32 without quotes"),
        ('cc == "80"', "write 80 without quotes"),
        ('VEC == "wide"', "8 is not text, so it never equals 'wide'"),
        ('arch == "ampere"', "'ampere' is not a target"),
        ('arch >= "sm_90"', "compare 'cc'"),
    ],
)
def test_a_comparison_that_could_only_mislead_is_refused(tmp_path, condition, said):
    message = refusal(render, tmp_path, f"//\n{{% if {condition} %}}{{% endif %}}", AXES)
    assert message.startswith("k.j2:2: ")
    assert said in message


def test_an_axis_of_words_and_numbers_compares_with_both(tmp_path):
    images = render(tmp_path, '{{ N }} {{ N == "auto" }} {{ N == 8 }}', "tune: {N: [auto, 8]}")
    assert last_lines(images) == ["auto true false", "8 false true"]


def test_every_dtype_is_one_token(tmp_path):
    spellings = last_lines(render(tmp_path, "{{ T }}", f"dtypes: [{', '.join(dtypes.NAMES)}]"))
    assert len(set(spellings)) == len(dtypes.NAMES)
    assert not any(" " in spelling for spelling in spellings)


def test_a_variant_gets_the_header_of_its_own_dtype(tmp_path):
    assert [image.source for image in render(tmp_path, "{{ T }}", "dtypes: [float16, bfloat16, float32]")] == [
        "#include <cuda_fp16.h>\n__half\n",
        "#include <cuda_bf16.h>\n__nv_bfloat16\n",
        "float\n",
    ]


def test_amd_targets_get_no_cuda_headers(tmp_path):
    nvidia, amd = render(tmp_path, "{{ T }}", "dtypes: float16\narchs: [sm_80, gfx942]")
    assert (nvidia.source, amd.source) == ("#include <cuda_fp16.h>\n__half\n", "__half\n")
    assert "has no C++ type on the AMD target" in refusal(render, tmp_path, "", "dtypes: complex64\narchs: gfx942")


def test_a_source_is_used_as_it_is_after_its_prelude(tmp_path):
    text = spec_text('tune: {B: 4}\nprelude: "#define B {{ B }}"').replace("template:", "source:")
    (image,) = render_all(read(tmp_path, text, {"k.j2": "int a[1][2] = {{1, 2}};"}))
    assert (image.source, image.entry) == ("#define B 4\nint a[1][2] = {{1, 2}};\n", "k")


def test_a_templates_entry_defaults_to_its_symbol(tmp_path):
    (image,) = render(tmp_path, "{{ symbol }}", "tune: {B: 4}")
    assert (image.source, image.entry) == ("k_B_4\n", "k_B_4")


def test_variants_that_differ_only_in_entry_have_one_source(tmp_path):
    images = render(tmp_path, "code", "dtypes: [float16, float32]\nentry: ns::scale<{{T}}, 4>")
    assert [image.entry for image in images] == ["ns::scale<__half, 4>", "ns::scale<float, 4>"]
    assert {image.source for image in images} == {"#include <cuda_fp16.h>\ncode\n"}


def test_options_defines_and_sizeof_are_jinja_strings(tmp_path):
    keys = """
        params: {FAST: [true, false]}
        options: ["{% if FAST %}--use_fast_math{% endif %}", -Xptxas '-v -O2']
        defines:
          - {"IS_{{ FAST | upper }}": "{{ cc }}", "F(a, b)": a + b, P: NULL, ON: True}
          - "{% if FAST %}QUICK=1{% endif %}"
        launch: {shared: {sizeof: "Smem<{{ FAST }}>"}}
    """
    fast, slow = render(tmp_path, "", keys)
    defines = ("-DF(a, b)=a + b", "-DP=NULL", "-DON=true")
    assert fast.options == ("--use_fast_math", "-Xptxas", "-v -O2", "-DIS_TRUE=80", *defines, "-DQUICK=1")
    assert slow.options == ("-Xptxas", "-v -O2", "-DIS_FALSE=80", *defines)
    assert (fast.sizeof, slow.sizeof) == ("Smem<true>", "Smem<false>")


def test_no_option_is_set_unless_the_spec_sets_it(tmp_path):
    assert render(tmp_path, "", "dtypes: float16\ntune: {B: 1}")[0].options == ()


def test_include_import_and_extends(tmp_path):
    files = {
        "inc/base.j2": "<{% block body %}{% endblock %}>",
        "lib/macros.j2": '{% macro twice() %}{{ B * 2 }} {% include "beside.j2" %}{% endmacro %}',
        "lib/beside.j2": "b{{ B }}",
    }
    template = '{% extends "base.j2" %}{% block body %}{% import "lib/macros.j2" as m %}{{ m.twice() }}{% endblock %}'
    images = render(tmp_path, template, "include_dirs: inc\ntune: {B: [1, 2]}", files)
    assert last_lines(images) == ["<2 b1>", "<4 b2>"]
    assert images[1].files == ("inc/base.j2", "k.j2", "lib/beside.j2", "lib/macros.j2")


def test_files_are_those_that_this_variant_read(tmp_path):
    images = render(tmp_path, "{% include op ~ '.j2' %}", "params: {op: [a, b]}", {"a.j2": "1", "b.j2": "2"})
    assert [(image.source, image.files) for image in images] == [("1\n", ("a.j2", "k.j2")), ("2\n", ("b.j2", "k.j2"))]


def test_kernels_that_share_a_template_search_their_own_folders(tmp_path):
    text = HEAD + "    include_dirs: a\n  other: {template: k.j2, include_dirs: b}\n"
    files = {"k.j2": '{% include "part.j2" %}', "a/part.j2": "A", "b/part.j2": "B"}
    assert last_lines(render_all(read(tmp_path, text, files))) == ["A", "B"]


@pytest.mark.parametrize(
    ("template", "keys"),
    [
        ("{{ cc }}", ""),
        ("{% if B == 2 %}{% include 'arch.j2' %}{% endif %}", ""),
        ("{{ wide }}", "let: {wide: cc > 80}"),
        ("{{ V }}", "let: {V: true if B == 1 else 1}"),
        ("{{ B }}", "options: -DCC={{ cc }}"),
        ("same", "entry: f<{{ cc }}, {{ B }}>"),
    ],
)
def test_reusing_an_earlier_render_never_changes_the_result(tmp_path, template, keys):
    text = spec_text(f"archs: [sm_80, sm_90]\ntune: {{B: [1, 2]}}\n{keys}")
    spec = read(tmp_path, text, {"k.j2": template, "arch.j2": "{{ arch }}"})
    images = [(variant, target) for variant in plan(spec) for target in variant.targets]
    afresh = [Renderer(spec).render(*image) for image in images]
    assert render_all(spec) == afresh
    shared = Renderer(spec)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda image: shared.render(*image), images[::-1] * 5)) == afresh[::-1] * 5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{{ VCE }}", "'VCE' is undefined; did you mean 'VEC'?"),
        ("{% if nothing %}{% endif %}", "'nothing' is undefined"),
        ("{{ op == nothing }}", "'nothing' is undefined"),
        ('{{ op == "ad" }}', "did you mean 'add'?"),
        ('{{ T == "flaot16" }}', "did you mean 'float16'?"),
        ("{{ T.sizeof }}", "did you mean 'size'?"),
        ("{{ TILE }}", "cannot be pasted whole"),
        ("{{ none }}", "the value is None"),
        ("int a[1][2] = {{1, 2}};", "put a space between the braces"),
        ("int a[1][1][2] = {{{1, 2}}};", "{% raw %}"),
        ("#define NAME(x) {#x}", "{% raw %}"),
        ('asm("mov.b64 {%0, %1}, %2;")', "{% raw %}"),
        ("{{ op.upper }}", "call it by adding ()"),
        ("{{ [1, 2] }}", "'join'"),
        ("{% if FAST && FAST %}{% endif %}", "'and', 'or' and 'not'"),
        ("{{ 1 << 2 }}", "2 ** n"),
        ("{{ 1 // 0 }}", "by zero"),
        ("{{ [1, 2] | random }}", "No filter named 'random'"),
        ('{{ "".__class__ }}', "unsafe"),
        ("{{ T._value }}", "no attribute '_value'"),
        ('{% include "missing.j2" %}', "cannot find the template 'missing.j2'"),
        ('{% include "../outside.j2" %}', "outside the spec's folder"),
    ],
)
def test_an_error_points_at_the_templates_own_line(tmp_path, line, words):
    place, excerpt, variant = refusal(render, tmp_path, f"// One.\n{{# Two. #}}\n{line}\n// Four.\n", AXES).split("\n")
    assert place.startswith("k.j2:3: ")
    assert words in place
    assert excerpt.endswith(f"3 | {line}")
    assert variant.startswith("while rendering k[T=h, op=add, ")


@pytest.mark.parametrize("fault", ["{{ nothing }}", "{{ 1 + }}"])
@pytest.mark.parametrize("template", ['{% include "lib/m.j2" %}', '{% import "lib/m.j2" as m %}\n\n{{ m.f() }}'])
def test_an_error_in_an_included_file_points_into_that_file(tmp_path, template, fault):
    files = {"lib/m.j2": f"{{% macro f() %}}\n{fault}\n{{% endmacro %}}\n{{{{ f() }}}}"}
    assert refusal(render, tmp_path, template, files=files).startswith("lib/m.j2:2: ")


@pytest.mark.parametrize(
    ("keys", "line", "words"),
    [
        ("doc: a\nentry: f<{{ nothing }}>", 6, "'nothing' is undefined"),
        ("prelude: |\n  // One.\n  {{ nothing }}", 7, "'nothing' is undefined"),
        ("let: {m: n}\nargs: {n: int32}\noptions: -DM={{ m }}", 7, "build-time lets"),
        ("entry: '{{ 1 if false }}'", 5, "'entry' is empty"),
        ("defines: [-DA=1]", 5, "without -D"),
        ("options: -a 'b", 5, "unclosed quote"),
        ("""options: '{{ "\\0" }}'""", 5, "U+0000"),
        ("""entry: '{{ "\\ud800" }}'""", 5, "U+D800"),
    ],
)
def test_an_error_in_a_jinja_string_points_into_the_spec(tmp_path, keys, line, words):
    message = refusal(render, tmp_path, "", keys)
    assert message.startswith(f"kernels.yaml:{line}: ")
    assert words in message


def test_a_misspelt_word_is_an_error_on_an_unlabelled_axis_too(tmp_path):
    assert "did you mean 'slow'?" in refusal(render, tmp_path, '{{ mode == "slw" }}', "params: {mode: [fast, slow]}")


def test_a_zero_byte_cannot_cut_a_source_short(tmp_path):
    assert "U+0000" in refusal(render, tmp_path, b"int a;\n\0int b;\n")


def test_every_dtypes_header_and_cast_compile(tmp_path):
    template = """
        static_assert(sizeof({{ T }}) == {{ T.size }}, "size");
        extern "C" __global__ void {{ symbol }}({{ T }}* x, {{ T.acc }}* y) {
          *y = {{ T.acc }}(*x);
          *x = {{ T }}(1.0f);
        }
    """
    numbers = [name for name in dtypes.NAMES if name != "float4_e2m1fn_x2"]  # A pair has no cast to one number.

    def build(names):
        keys = f"dtypes: [{', '.join(names)}]\nargs:\n  x: inout T[]\n  y: out T.acc[]"
        return make_project(tmp_path, spec_text(keys), {"k.j2": template}).cli("build", "kernels.yaml", "--json")

    result = build(numbers)
    if re.search(r"NVRTC 12\.[0-7] ", result.stderr) and result.returncode:
        assert "__nv_fp8_e8m0 came with CUDA 12.8" in result.stderr
        numbers.remove("float8_e8m0fnu")
        result = build(numbers)
    assert json.loads(succeeded(result))["images"] == len(numbers)
