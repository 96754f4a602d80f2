"""Files give the same compiler input however an editor saved them, or a person typed them."""

import codecs

import pytest

from tests.spec.samples import HEAD, read, refusal, render_all, spec_text
from tests.support.projects import make_project, succeeded

FILES = {
    "kernels.yaml": """\
# Größe, 大小
archs: [sm_80]
include_dirs: [en tête]
kernels:
  k:
    template: en tête/核.j2
    dtypes: [float16]
    params: {op: {é: f(é, b), max: fmaxf(a, b)}}
    tune:
      BLOCK: [256]
    where: [BLOCK > 128]
    prelude: |
      #define B \\
        {{ BLOCK }}
  plain:
    source: plain.cu
""",
    "en tête/核.j2": '// naïve\n{% include "part.j2" %}\n{{ T }} {{ symbol }}({{ op }}, {{ BLOCK + 1 }});\n',
    "en tête/part.j2": "#define A \\\n  1\n",
    "plain.cu": "// µs\n#define A \\\n  1\n",
}

SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16 and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 unmarked": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "no final newline": lambda text: text.rstrip().encode(),
}


def inputs(root, files):
    return render_all(read(root, files["kernels.yaml"], files))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    images = inputs(tmp_path_factory.mktemp("clean"), FILES)
    assert "// naïve\n#define A \\\n  1\n__half k_T_float16_op_max_BLOCK_256(fmaxf(a, b), 257);\n" in images[1].source
    return images


@pytest.mark.parametrize("way", SAVED)
def test_encodings_and_line_ends(tmp_path, clean, way):
    assert inputs(tmp_path, {name: SAVED[way](text) for name, text in FILES.items()}) == clean


def test_trailing_spaces_do_not_break_a_continued_line(tmp_path, clean):
    images = inputs(tmp_path, {name: text.replace("\n", "  \n").encode() for name, text in FILES.items()})
    for image, expected in zip(images, clean, strict=True):
        assert [line.rstrip() for line in image.source.split("\n")] == expected.source.split("\n")
        assert "\\ " not in image.source


@pytest.mark.parametrize(
    ("usual", "typed"),
    [
        ("[float16]", "[FP16]"),
        ("[float16]", "Float16"),
        ("[sm_80]", "SM_80"),
        ("[sm_80]", "8.0"),
        ("[256]", '["256"]'),
        ("[256]", "256"),
        ("[256]", "[256,]"),
        ("[256]", "\n      - 256"),
        ("[BLOCK > 128]", "BLOCK > 128"),
        ("[BLOCK > 128]", ">\n      BLOCK >\n      128"),
        ("[en tête]", "./en tête/"),
        ("tête/核", "tête\\核"),
        ("archs:", "---\narchs:"),
        ("plain.cu\n", "plain.cu\n---\n"),
        ("source: ", "source:\t"),
    ],
)
def test_other_ways_to_type_the_same_thing(tmp_path, clean, usual, typed):
    assert usual in FILES["kernels.yaml"]
    assert inputs(tmp_path, {**FILES, "kernels.yaml": FILES["kernels.yaml"].replace(usual, typed)}) == clean


def test_a_legacy_code_page_is_harmless_in_a_source_but_refused_in_a_spec(tmp_path):
    (image,) = render_all(read(tmp_path, HEAD, {"k.j2": "// Größe\nint a;".encode("cp1252")}))
    assert image.source.endswith("e\nint a;\n")
    message = refusal(read, tmp_path, spec_text("doc: Größe").encode("cp1252"))
    assert message.endswith("kernels.yaml:5: this is not UTF-8 text; save the file as UTF-8")


@pytest.mark.parametrize("way", SAVED)
def test_an_errors_line_is_the_editors(tmp_path, way):
    assert refusal(read, tmp_path, SAVED[way](spec_text("doc: é\nnope: 1"))).startswith("kernels.yaml:6: ")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (HEAD.replace("    template", "\xa0\xa0\xa0\xa0template"), 4, "only looks like a space"),
        ("name:\xa0ops\n" + HEAD, 1, "only looks like a space"),
        (HEAD + "name:\xa0ops\n", 5, "only looks like a space"),
        (f"```yaml\n{HEAD}```\n", 1, "Markdown fence"),
    ],
)
def test_what_comes_with_text_pasted_from_a_web_page_is_named(tmp_path, text, line, words):
    message = refusal(read, tmp_path, text)
    assert message.startswith(f"kernels.yaml:{line}: ")
    assert words in message


def test_other_scripts_in_the_c_locale(tmp_path):
    project = make_project(tmp_path / "projé 项目", FILES["kernels.yaml"], FILES)
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    succeeded(project.cli("render", "-o", "out", env=ascii_only))
    written = (project.root / "out" / "k_T_float16_op_max_BLOCK_256.cu").read_text(encoding="utf-8")
    assert "// naïve" in written
    assert "en tête/核.j2" in written


def test_a_project_saved_on_windows_builds_the_same_bundle(tmp_path):
    files = {
        "kernels.yaml": spec_text("dtypes: [float16]\ntune: {N: [4]}") + "  plain: {source: plain.cu}\n",
        "k.j2": '// Größe\nextern "C" __global__ void {{ symbol }}({{ T }}* x) {\n  x[{{ N }}] = 1;\n}\n',
        "plain.cu": '#define ONE \\\n  1\nextern "C" __global__ void plain(int* x) { *x = ONE; }\n',
    }
    typed = {**files, "kernels.yaml": files["kernels.yaml"].replace("[float16]", "FP16").replace("[4]", '"4"')}
    saved = {name: text.replace("\n", " \r\n").rstrip().encode("utf-16") for name, text in typed.items()}
    bundles = []
    for folder, contents in (("clean", files), ("windows", saved)):
        project = make_project(tmp_path / folder, "", contents)
        succeeded(project.cli("build", "kernels.yaml", "--cache-dir", "cache"))
        bundles.append((project.root / "build" / "kernels.rtcb").read_bytes())
    assert bundles[0] == bundles[1]
