"""A header means what the same bytes do in a source, and no command writes over an input."""

import json
import shutil

import pytest

import rtcbuild
from rtcbuild import SpecError
from tests.builder.samples import need_hiprtc, need_nvcc, stored, storing
from tests.spec.test_saved_files import SAVED
from tests.support.needs import need
from tests.support.projects import make_project, run, run_cli, succeeded

C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
TEXT = '// Größe\n#define VALUE (7000 + \\\n  sizeof(LINES))\n__device__ const char LINES[] = R"(a\nb)";\n'
FALLBACK = "#ifndef VALUE\n#define VALUE 1111\n#endif\n"
WAYS = {
    **SAVED,
    "trailing spaces": lambda text: text.replace("\\\n", "\\ \t\n").encode(),
    "legacy code page": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_header_is_read_however_it_was_saved(tmp_path, build, way):
    files = {"a/v.h": WAYS[way](TEXT), "a/outer.h": '#include "v.h"\n'}
    built = build(storing(tmp_path, "VALUE", head='#include "a/outer.h"\n' + FALLBACK, files=files))
    assert (stored(built.code("k")), built.warnings) == (7004, [])


@pytest.mark.parametrize("how", ["-I", "pre-include", "include", "outside"])
def test_a_header_is_decoded_however_it_is_named(tmp_path, build, how):
    folder = tmp_path / "far"
    head, keys = {
        "-I": ("#include <v.h>\n", f"options: ['-I{folder}']"),
        "pre-include": ("", f"options: ['-include {folder}/v.h']"),
        "include": (f'#include "{folder}/v.h"\n', ""),
        "outside": ("#include <v.h>\n", "include_dirs: [../far]"),
    }[how]
    project = storing(tmp_path / "p", "VALUE", head=head + FALLBACK, keys=keys, files={"../far/v.h": SAVED["CR"](TEXT)})
    assert stored(build(project).code("k")) == 7004


@pytest.mark.parametrize(("compiler", "arch"), [("nvcc", "sm_80"), ("hiprtc", "gfx942")])
def test_every_compiler_is_given_decoded_headers(tmp_path, build, compiler, arch):
    need_nvcc() if compiler == "nvcc" else need_hiprtc()
    head, files = '#include "v.h"\nstatic_assert(VALUE == 7004, "");\n', {"v.h": SAVED["UTF-16 unmarked"](TEXT)}
    assert build(storing(tmp_path, head=head, keys=f"compiler: {compiler}", archs=arch, files=files)).images


def test_line_information_names_the_project_and_not_its_mirror(tmp_path, build):
    project = storing(tmp_path, "VALUE", head='#include "v.h"\n', files={"v.h": SAVED["CR"](TEXT)})
    code = build(project, lineinfo=True).code("k")
    assert f"{tmp_path}/k.cu.j2".encode() in code
    assert b"/rtcbuild-" not in code.replace(bytes(tmp_path), b"")


def test_a_comment_that_takes_in_a_headers_next_line_is_pointed_out(tmp_path, build):
    project = storing(tmp_path, head='#include "v.h"\n', files={"v.h": "//\n// C:\\ \n#define VALUE 1\n"})
    assert build(project).warnings == ["v.h:2: the backslash makes the next line part of this comment"]


@pytest.mark.parametrize("origin", ["source", "template"])
def test_a_literal_keeps_the_bytes_of_a_legacy_code_page(tmp_path, build, origin):
    text = b'extern "C" __global__ void k(int* y) { *y = 7000 + (unsigned char)"\xe9"[0]; }\n'
    built = build(make_project(tmp_path, f"archs: [compute_80]\nkernels: {{k: {{{origin}: k.cu}}}}", {"k.cu": text}))
    assert stored(built.code("k")) == 7000 + 0xE9


def test_names_in_other_scripts_work_in_an_ascii_locale(tmp_path, cache_dir):
    project = storing(tmp_path, "VALUE", head='#include "é.h"\n', top="name: données")
    for value in (7001, 7002):
        project.write("é.h", f"#define VALUE {value}\n")
        path = succeeded(project.cli("build", env=C_LOCALE)).strip()
        assert path == str(tmp_path / "build/données.rtcb")
        assert stored(rtcbuild.load(path).lookup("k", (8, 0)).code) == value
    project.write("é.h", "#error no\n")
    failed = project.cli("build", env=C_LOCALE)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"\x7fELF\x02\x01\0", "compiled code"), (b"!<arch>\n", "under 'link'"), (b"\x89RTCB\r\n\x1a\0", "a bundle")],
)
def test_a_source_that_is_not_text_is_called_what_it_is(tmp_path, build, data, words):
    with pytest.raises(SpecError, match=f"^k.cu.j2: this is .*{words}"):
        build(storing(tmp_path, files={"k.cu.j2": data}))


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_a_quoted_space_in_an_option_is_kept(tmp_path, build, compiler):
    compiler == "nvcc" and need_nvcc()
    options = ['-I "a b"', '--include-path="c d"', '-I"e f"', '-I"g"', "-D W='unsigned short'", """-D 'S="x y"'"""]
    options += ['-DQ="z"', '-Xptxas "-O2 -v"', '-Xcompiler "-Wall -fPIC"', '-include "a b/first.h"']
    files = {f"{folder}/{folder[0]}.h": "" for folder in ("a b", "c d", "e f", "g")}
    head = "".join(f"#include <{name}.h>\n" for name in "aceg")
    keys = f"compiler: {compiler}, options: {json.dumps(options)}"
    files["a b/first.h"] = "#define BASE 7000\n"
    project = storing(tmp_path, "BASE + sizeof(W) + sizeof(S) + sizeof(Q)", head=head, keys=keys, files=files)
    assert stored(build(project).code("k")) == 7008


def with_many_inputs(root):
    spec = """
        archs: [compute_80]
        kernels:
          k: {template: k.j2, test: 'reference.py:k'}
          other: {source: other.cu}
        """
    files = {
        "k.j2": '{% include "part.j2" %}\n#include "k.compute_80.cu"\nextern "C" __global__ void k() {}\n',
        "other.cu": '#include "other.h"\n__global__ void other() {}\n',
        **dict.fromkeys(("part.j2", "k.compute_80.cu", "other.h", "reference.py", "kernels.tuning.yaml"), "\n"),
    }
    return make_project(root, spec, files)


@pytest.mark.parametrize(
    "name", ["kernels.yaml", "k.j2", "part.j2", "k.compute_80.cu", "other.h", "reference.py", "kernels.tuning.yaml"]
)
def test_a_bundle_replaces_no_input(tmp_path, build, name):
    project = with_many_inputs(tmp_path)
    before = (tmp_path / name).read_bytes()
    (tmp_path / "link").symlink_to(name)
    for output in (name, "link"):
        with pytest.raises(SpecError, match=f"-o would replace .*{output}, which is an input"):
            build(project, kernel="k", output=tmp_path / output)
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("command", [["build", "--keep", "."], ["test", "--junit", "k.compute_80.cu"]])
def test_other_outputs_replace_no_input(tmp_path, command):
    result = with_many_inputs(tmp_path).cli(*command)
    assert (result.returncode, "k.compute_80.cu, which is an input" in result.stderr) == (2, True)
    assert (tmp_path / "k.compute_80.cu").read_text() == ""


def test_a_bundle_replaces_a_file_that_is_no_input(tmp_path, build):
    project = with_many_inputs(tmp_path)
    assert build(project, output=project.write("old.rtcb", "cut short")).images


@pytest.mark.parametrize("before", [None, b"*.log", b"build/\r\n"])
def test_git_ignores_what_a_new_project_generates(tmp_path, before):
    need(shutil.which("git"), "needs git")
    if before:
        (tmp_path / ".gitignore").write_bytes(before)
    succeeded(run_cli("init", cwd=tmp_path))
    succeeded(run("git", "init", cwd=tmp_path))
    names = ["build/ops.rtcb", "__pycache__/reference.pyc"]
    assert succeeded(run("git", "check-ignore", *names, "kernels.yaml", cwd=tmp_path)).split() == names
    assert (tmp_path / ".gitignore").read_bytes().startswith(before or b"")
