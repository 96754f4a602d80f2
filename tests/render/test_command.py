"""`rtcbuild render` lists variants and writes their source, with no compiler."""

import json

import pytest

from rtcbuild.cli.main import main
from tests.spec.samples import spec_text
from tests.support.projects import EXAMPLES, make_project

FIRST = EXAMPLES / "01_first" / "kernels.yaml"


@pytest.fixture
def command(capsys):
    def command(*args):
        status = main(["render", *map(str, args)])
        return (status, *capsys.readouterr())

    return command


def test_lists_variants_and_counts_images(command):
    status, output, _ = command(FIRST)
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 0
    assert (lines[0], lines[-1]) == ("axpy[T=float16] sm_80 sm_90 sm_100 compute_80", "17 variants, 68 images")


def test_narrows_by_kernel_axis_and_target(command):
    _, output, _ = command(
        FIRST, "--kernel", "trans*", "--axis", "T=f32", "--axis", "TILE=16", "--arch", "8.6", "--json"
    )
    (record,) = json.loads(output)["variants"]
    assert record == {
        "kernel": "transpose",
        "axes": {"T": "float32", "TILE": 16},
        "targets": ["sm_86"],
        "entry": "demo::transpose<float, 16>",
        "options": [],
    }


def test_prints_a_source_with_its_line_numbers_kept(command):
    _, output, _ = command(FIRST, "--kernel", "fill", "-o", "-")
    assert output.startswith((FIRST.parent / "cuda" / "fill.cu").read_text())
    assert "// entry: fill" in output


def test_writes_a_file_for_each_different_source(command, tmp_path):
    text = spec_text("archs: [sm_80, sm_90]\ntune: {B: [0, 1]}")
    project = make_project(tmp_path, text, {"k.j2": "{{ cc * B }}"})
    command(project.spec, "-o", tmp_path / "out")
    written = {path.name: path.read_text().split()[0] for path in (tmp_path / "out").iterdir()}
    assert written == {"k_B_0.cu": "0", "k_B_1.sm_80.cu": "80", "k_B_1.sm_90.cu": "90"}


@pytest.mark.parametrize("kernels", ["k: {source: k.cu}", "k: {source: a.cu}, b: {source: k.cu}"])
def test_never_writes_over_a_projects_own_source(command, tmp_path, kernels):
    project = make_project(tmp_path, f"archs: sm_80\nkernels: {{{kernels}}}", {"k.cu": "mine", "a.cu": "a"})
    status, _, errors = command(project.spec, "--kernel", "k", "-o", tmp_path)
    assert (status, (tmp_path / "k.cu").read_text()) == (2, "mine")
    assert "another folder" in errors


def test_writes_over_its_own_earlier_output(command, tmp_path):
    project = make_project(tmp_path, spec_text(), {"k.j2": "old"})
    command(project.spec, "-o", tmp_path)
    project.write("k.j2", "new")
    assert command(project.spec, "-o", tmp_path)[0] == 0
    assert (tmp_path / "k.cu").read_text().startswith("new\n")


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--axis", "T"], "NAME=LABEL"),
        (["--axis", "TIEL=16"], "did you mean 'TILE'?"),
        (["--axis", "TILE=8"], "the labels are 32, 16"),
        (["--kernel", "axpz"], "axpy"),
        (["--max-images", "10"], "limit of 10 images"),
        (["--json", "-o", "-"], "standard output"),
    ],
)
def test_a_bad_command_line_exits_with_2(command, args, words):
    status, output, errors = command(FIRST, *args)
    assert (status, output) == (2, "")
    assert words in errors


def test_listing_checks_the_templates_too(command, tmp_path):
    status, _, errors = command(make_project(tmp_path, spec_text(), {"k.j2": "{{ nothing }}"}).spec)
    assert status == 2
    assert errors.startswith("error: k.j2:1: ")
