"""An edit rebuilds exactly the images that it can affect, and the new code has the edit in it."""

import os
import shutil
from dataclasses import replace

import pytest

from rtcbuild import CompileError
from rtcbuild.compilers import assign
from tests.builder.samples import STORE, counting, entries, need_hiprtc, need_nvcc, stored, storing
from tests.support.projects import Project, make_project


def edit_unseen(path, old, new):
    """Change a file, keeping its size and time."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_a_second_build_compiles_nothing_and_gives_the_same_bytes(tmp_path, build):
    project = storing(tmp_path, "{{ N }}", keys=counting(2), archs="sm_80, compute_80")
    first, second = build(project), build(project)
    assert (first.result.compiled, first.result.cached) == (4, 0)
    assert (second.result.compiled, second.result.cached, second.jobs) == (0, 4, [])
    assert second.data == first.data


def test_an_edit_three_includes_deep_rebuilds_only_its_users(tmp_path, build):
    project = make_project(
        tmp_path,
        """
        archs: [compute_80]
        include_dirs: [include]
        kernels:
          user: {template: user.cu.j2}
          other: {template: other.cu.j2}
        """,
        {
            "user.cu.j2": "#include <a.h>\n" + STORE % "VALUE",
            "other.cu.j2": STORE % "1234",
            "include/a.h": '#include "deep/b.h"\n',
            "include/deep/b.h": '#include "c.h"\n',
            "include/deep/c.h": "#define VALUE 7001\n",
        },
    )
    build(project)
    edit_unseen(tmp_path / "include/deep/c.h", "7001", "7002")
    again = build(project)
    assert again.result.reasons == {"user for compute_80": "include/deep/c.h changed"}
    assert stored(again.code("user")) == 7002


@pytest.mark.parametrize(
    ("head", "keys"),
    [
        ('#define WHICH "inc/v.h"\n#include WHICH\n', ""),
        ("#include WHICH\n", "defines: {WHICH: '\"inc/v.h\"'}"),
        ("#define Q(x) #x\n#define IN(f) Q(inc/f.h)\n#include IN(v)\n", ""),
        ('#/* why */ incl\\\nude "inc/v.h"\n', ""),
        ('const char* const text = "/*";\n#include "inc/v.h"\n// */\n', ""),
        ("#include <v.h>\n", "options: [-Iinc]"),
        ("#include <v.h>\n", "options: [--include-path, inc]"),
        ("", "options: [--pre-include=inc/v.h]"),
        ('#include "link/v.h"\n', ""),
        ('#include "inc/../inc/cycle.h"\n', ""),
    ],
    ids=["macro", "define", "built", "spliced", "literal", "-I", "long -I", "pre-include", "symlink", "cycle"],
)
def test_a_header_is_followed_however_it_is_named(tmp_path, build, head, keys):
    cycle = '#ifndef ONCE\n#define ONCE\n#include "../inc/cycle.h"\n#include "v.h"\n#endif\n'
    files = {"inc/v.h": "#define VALUE 7001\n", "inc/cycle.h": cycle}
    project = storing(tmp_path, "VALUE", head=head, keys=keys, files=files)
    (tmp_path / "link").symlink_to("inc")
    assert stored(build(project).code("k")) == 7001
    edit_unseen(tmp_path / "inc/v.h", "7001", "7002")
    assert stored(build(project).code("k")) == 7002


@pytest.mark.parametrize("before", ["// Ends in \\ ", "constexpr int n = 1'0 + '/*';"])
def test_an_include_after_what_looks_like_an_open_comment_is_followed(tmp_path, build, before):
    files = {"a.h": f'{before}\n#include "v.h"\n/* */\n', "v.h": "#define VALUE 7001\n"}
    project = storing(tmp_path, "7000", head='#include "a.h"\n', files=files)
    build(project)
    edit_unseen(tmp_path / "v.h", "7001", "7002")
    assert build(project).result.reasons == {"k for compute_80": "v.h changed"}


@pytest.mark.parametrize("option", ["--options-file flags.txt", "-Xcompiler -Wall,-Iinc"])
def test_a_folder_that_nvcc_is_given_indirectly_is_followed(tmp_path, build, option):
    need_nvcc()
    files = {"flags.txt": "-I inc\n", "inc/v.h": "#define VALUE 7001\n"}
    keys = f"compiler: nvcc, options: ['{option}']"
    project = storing(tmp_path, "VALUE", head="#include <v.h>\n", keys=keys, files=files)
    build(project)
    edit_unseen(tmp_path / "inc/v.h", "7001", "7002")
    assert stored(build(project).code("k")) == 7002


def test_a_header_that_nvcc_finds_beside_a_linked_source_is_followed(tmp_path, build):
    need_nvcc()
    files = {
        "lib/f.cu": "#include <a.h>\n__device__ int f() { return VALUE; }\n",
        "inc/a.h": '#include "v.h"\n',
        "lib/v.h": "#define VALUE 7001\n",
    }
    keys = "compiler: nvcc, include_dirs: [inc], link: [lib/f.cu]"
    project = storing(tmp_path, "f()", head="__device__ int f();\n", keys=keys, archs="sm_80", files=files)
    build(project)
    edit_unseen(tmp_path / "lib/v.h", "7001", "7002")
    assert build(project).result.reasons == {"k for sm_80": "lib/v.h changed"}


def test_a_header_that_hiprtc_finds_beside_the_spec_is_followed(tmp_path, build):
    need_hiprtc()
    spec = "archs: [gfx942]\nkernels:\n  k: {template: src/k.cu.j2, options: [--pre-include=first.h]}\n"
    files = {"src/k.cu.j2": '#include "v.h"\n' + STORE % "VALUE", "first.h": "\n", "v.h": "#define VALUE 7001\n"}
    project = make_project(tmp_path, spec, files)
    build(project)
    edit_unseen(tmp_path / "v.h", "7001", "7002")
    assert build(project).result.reasons == {"k for gfx942": "v.h changed"}


def test_a_header_that_a_variants_macro_chooses_rebuilds_only_that_variant(tmp_path, build):
    files = {
        "pick.h": "#define Q(x) #x\n#define IN(f) Q(f.h)\n#include IN(WHICH)\n",
        "left.h": "#define VALUE 7001\n",
        "right.h": "#define VALUE 7002\n",
    }
    keys = "params: {side: [left, right]}, defines: {WHICH: '{{ side }}'}"
    project = storing(tmp_path, "VALUE", head='#include "pick.h"\n', keys=keys, files=files)
    build(project)
    edit_unseen(tmp_path / "right.h", "7002", "7003")
    again = build(project)
    assert again.result.reasons == {"k[side=right] for compute_80": "right.h changed"}
    assert stored(again.code("k", side="right")) == 7003


def test_a_new_file_that_shadows_an_old_one_is_noticed(tmp_path, build):
    files = {"first/.keep": "", "second/v.h": "#define VALUE 7001\n"}
    project = storing(tmp_path, "VALUE", head="#include <v.h>\n", keys="include_dirs: [first, second]", files=files)
    build(project)
    project.write("first/v.h", "#define VALUE 7002\n")
    again = build(project)
    assert again.result.reasons == {"k for compute_80": "it now includes first/v.h, it no longer includes second/v.h"}
    assert stored(again.code("k")) == 7002


def test_a_new_file_that_shadows_one_of_the_compilers_is_noticed(tmp_path, build):
    project = storing(tmp_path, head="#include <cuda/version>\n", keys="include_dirs: [inc]", files={"inc/.keep": ""})
    build(project)
    project.write("inc/cuda/std/version", "#error shadowed\n")  # Only the compiler's own header includes this.
    with pytest.raises(CompileError, match="shadowed"):
        build(project)


@pytest.fixture
def installed_library(tmp_path, monkeypatch):
    """Makes the folder `theirs` one of the compiler's own, whose includes are not followed."""

    def with_library(*arguments):
        chosen = assign(*arguments).items()
        return {target: replace(one, include_dirs=(*one.include_dirs, tmp_path / "theirs")) for target, one in chosen}

    monkeypatch.setattr("rtcbuild.builder.requests.assign", with_library)


def test_upgrading_a_library_among_the_compilers_headers_rebuilds(tmp_path, build, installed_library):
    files = {"theirs/rand_kernel.h": '#include "rand_normal.h"\n', "theirs/rand_normal.h": "#define VALUE 7001\n"}
    project = storing(tmp_path, "VALUE", head="#include <rand_kernel.h>\n", files=files)
    build(project)
    project.write("theirs/other.h", "\n")
    assert build(project).jobs == []
    edit_unseen(tmp_path / "theirs/rand_normal.h", "7001", "7002")
    again = build(project)
    assert (stored(again.code("k")), again.result.reasons) == (7002, {"k for compute_80": "<rand> changed"})


def test_the_projects_stand_in_for_a_host_header_is_followed(tmp_path, build, installed_library):
    files = {"theirs/library.h": "#include <tuple>\n", "inc/tuple": "#define VALUE 7001\n"}
    project = storing(tmp_path, "VALUE", head="#include <library.h>\n", keys="include_dirs: [inc]", files=files)
    build(project)
    edit_unseen(tmp_path / "inc/tuple", "7001", "7002")
    assert stored(build(project).code("k")) == 7002


@pytest.mark.parametrize("condition", ['__has_include("extra.h")', '1 && HAS("extra.h")'], ids=["plain", "wrapped"])
def test_a_file_that_has_include_asks_about_is_noticed(tmp_path, build, condition):
    head = f"#define HAS(x) __has_include(x)\n#if {condition}\n#define VALUE 7002\n#else\n#define VALUE 7001\n#endif\n"
    project = storing(tmp_path, "VALUE", head=head)
    build(project)
    project.write("extra.h", "\n")
    assert stored(build(project).code("k")) == 7002


def test_files_that_no_compile_reads_rebuild_nothing(tmp_path, build):
    files = {"inc/used.h": "\n", "inc/unused.h": "\n"}
    project = storing(
        tmp_path, head='#include "used.h"\n// #include "unused.h"\n', top="include_dirs: [inc]", files=files
    )
    build(project)
    project.write("inc/unused.h", "#error\n")
    project.write("inc/new.h", "#error\n")
    os.utime(tmp_path / "inc/used.h", (0, 0))
    project.write("kernels.yaml", "# A comment.\n" + project.spec.read_text().replace("{template", "{doc: A, template"))
    assert build(project).jobs == []


@pytest.mark.parametrize("count", [2, 16], ids=["apart", "joined"])
def test_a_jinja_include_rebuilds_only_the_variants_that_use_it(tmp_path, build, count):
    value = '{% if N == 7001 %}{% include "special.j2" %}{% else %}{{ N }}{% endif %}'
    project = storing(tmp_path, value, keys=counting(count), files={"special.j2": "1111"})
    build(project)
    edit_unseen(tmp_path / "special.j2", "1111", "2222")
    again = build(project)
    assert again.result.reasons == {"k[N=7001] for compute_80": "the source from k.cu.j2 changed"}
    assert stored(again.code("k", N=7001)) == 2222


def test_a_flag_rebuilds_and_taking_it_back_does_not(tmp_path, build):
    build(storing(tmp_path, "VALUE", keys="defines: {VALUE: 7001}"))
    again = build(storing(tmp_path, "VALUE", keys="defines: {VALUE: 7002}"))
    assert again.result.reasons == {"k for compute_80": "options changed (added -DVALUE=7002; removed -DVALUE=7001)"}
    assert stored(again.code("k")) == 7002
    assert build(storing(tmp_path, "VALUE", keys="defines: {VALUE: 7001}")).jobs == []


def test_another_compiler_rebuilds(tmp_path, build):
    need_nvcc()
    project = storing(tmp_path)
    (before,) = build(project, compiler="nvrtc").result.compilers
    again = build(project, compiler="nvcc")
    (after,) = again.result.compilers
    assert after.startswith("nvcc")
    assert again.result.reasons == {"k for compute_80": f"the compiler changed from {before} to {after}"}


def test_a_new_target_or_value_compiles_only_the_new_images(tmp_path, build):
    build(storing(tmp_path, "{{ N }}", keys=counting(1)))
    again = build(storing(tmp_path, "{{ N }}", keys=counting(2), archs="compute_80, sm_90"))
    assert again.compiled == {"k[N=7001] for sm_90", "k[N=7002] for sm_90", "k[N=7002] for compute_80"}


def test_a_copy_of_the_project_compiles_nothing_and_gives_the_same_bytes(tmp_path, build):
    files = {"inc/v.h": "#define VALUE 7001\n", "../outside/w.h": "\n"}
    head, keys = "#include <v.h>\n#include <w.h>\n", "include_dirs: [inc, ../outside]"
    first = build(storing(tmp_path / "a/project", "VALUE", head=head, keys=keys, archs="sm_80", files=files))
    shutil.copytree(tmp_path / "a", tmp_path / "b/deeper", ignore=shutil.ignore_patterns("build"))
    second = build(Project(tmp_path / "b/deeper/project"))
    assert second.jobs == []
    assert second.data == first.data


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]]
)
def test_a_damaged_entry_is_rebuilt(tmp_path, build, cache_dir, damage):
    project = storing(tmp_path)
    first = build(project)
    for path in entries(cache_dir):
        path.write_bytes(damage(path.read_bytes()))
    again = build(project)
    assert again.result.reasons == {"k for compute_80": "its cache entry was damaged"}
    assert again.data == first.data
    assert build(project).jobs == []


def test_entries_under_each_others_names_count_as_damaged(tmp_path, build, cache_dir):
    project = storing(tmp_path, "{{ N }}", keys=counting(2))
    first = build(project)
    paths = entries(cache_dir)
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, [*contents[1:], contents[0]], strict=True):
        path.write_bytes(data)
    again = build(project)
    assert (again.result.compiled, again.data) == (2, first.data)


def test_a_header_edited_during_the_compile_is_not_cached_under_its_old_contents(tmp_path, build, pool, monkeypatch):
    project = storing(tmp_path, "VALUE", head='#include "v.h"\n', files={"v.h": "#define VALUE 7001\n"})
    run = pool.run

    def edit_then_run(*arguments):
        project.write("v.h", "#define VALUE  7002\n")
        return run(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(pool, "run", edit_then_run)
        assert any("v.h changed during the build" in warning for warning in build(project).warnings)
    project.write("v.h", "#define VALUE 7001\n")
    assert stored(build(project).code("k")) == 7001


def test_warnings_and_budgets_apply_to_cached_images(tmp_path, build):
    head = "__device__ int f() { int idle; return 1; }\n"
    first = build(storing(tmp_path, head=head, archs="sm_80, compute_80"))
    again = build(storing(tmp_path, head=head, archs="sm_80, compute_80"))
    assert again.jobs == []
    assert again.warnings == first.warnings
    assert 'k.cu.j2:1: variable "idle"' in again.warnings[0]
    with pytest.raises(CompileError, match="the budget is 1 "):
        build(storing(tmp_path, head=head, archs="sm_80, compute_80", keys="budget: {registers: 1}"))


class Shelf(dict):
    """A shared cache in memory."""

    def fetch(self, keys):
        return [(key, self[key]) for key in keys if key in self]

    def offer(self, key, sealed):
        self[key] = sealed

    def top_up(self, keys, read):
        self.update({key: read(key) for key in keys})


def test_a_shared_cache_serves_a_machine_with_an_empty_one_unless_it_is_damaged(tmp_path, build):
    project, shelf = storing(tmp_path / "project"), Shelf()
    build(project, cache_dir=tmp_path / "a")
    first = build(project, shared=shelf, cache_dir=tmp_path / "a")
    second = build(project, shared=shelf, cache_dir=tmp_path / "b")
    assert (second.jobs, second.data) == ([], first.data)
    shelf.update({key: sealed[:-1] for key, sealed in shelf.items()})
    third = build(project, shared=shelf, cache_dir=tmp_path / "c")
    assert (third.result.compiled, third.data) == (1, first.data)
    assert "damaged" in third.warnings[0]
