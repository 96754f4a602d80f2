"""Each key of a spec is read into what it means."""

import numpy
import pytest

from rtcbuild.runtime.targets import Target
from rtcbuild.spec import read_spec, spec_from_source
from tests.spec.samples import HEAD, read, read_kernel, refusal, render_all, spec_text, texts
from tests.support.projects import make_project


def test_name_defaults_to_the_stem(tmp_path):
    assert read(tmp_path, HEAD).name == "kernels"
    assert read(tmp_path, "version: 1\nname: my-ops\n" + HEAD).name == "my-ops"


def test_top_level_pin_and_budget(tmp_path):
    spec = read(tmp_path, "cuda: 13\nbudget: {bundle_bytes: 2 * 1024**2}\n" + HEAD)
    assert spec.cuda == 13
    assert [(limit.name, limit.value) for limit in spec.budget] == [("bundle_bytes", 2_097_152)]


def test_paths_start_from_the_spec_whatever_the_working_folder(tmp_path, monkeypatch):
    keys = "include_dirs: inc\nlink: [inc/b.cu]\ntest: checks/ref.py:softmax"
    read_kernel(tmp_path / "project", keys, {"inc/b.cu": ""})
    monkeypatch.chdir(tmp_path / "project" / "inc")
    (kernel,) = read_spec("../kernels.yaml").kernels
    found = [kernel.template, *kernel.include_dirs, *kernel.link, kernel.test.file]
    assert found == [tmp_path / "project" / name for name in ("k.j2", "inc", "inc/b.cu", "checks/ref.py")]


LAYERED = """
    archs: [sm_80]
    compiler: nvcc
    options: [-O3]
    defines: {A: 1, B: 2}
    include_dirs: [outer]
    kernels:
      inherits: {template: k.j2}
      own:
        template: k.j2
        archs: [sm_90a]
        compiler: NVRTC
        options: [-lineinfo]
        defines: {B: 3, C: }
        include_dirs: [inner]
"""
FOLDERS = {"outer/a.h": "", "inner/b.h": ""}


def test_kernel_replaces_targets_and_compiler_and_adds_to_the_rest(tmp_path):
    spec = read(tmp_path, LAYERED, FOLDERS)
    assert [(k.targets, k.compiler, [folder.name for folder in k.include_dirs]) for k in spec.kernels] == [
        ((Target("sm_80"),), "nvcc", ["outer"]),
        ((Target("sm_90a"),), "nvrtc", ["outer", "inner"]),
    ]
    assert [rendered.options for rendered in render_all(spec)] == [
        ("-O3", "-DA=1", "-DB=2"),
        ("-O3", "-lineinfo", "-DA=1", "-DB=3", "-DC"),
    ]


def test_overrides_replace_only_the_top_level(tmp_path):
    spec = read(tmp_path, LAYERED, FOLDERS, archs=[Target("gfx942")], compiler="hiprtc")
    assert [(k.targets[0].name, k.compiler) for k in spec.kernels] == [("gfx942", "hiprtc"), ("sm_90a", "nvrtc")]


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ('[sm_86, 86, 8.6, "8.6"]', "sm_86"),
        ('["9.0a", SM_90a, 10.0f]', "sm_90a sm_100f"),
        ("8.0+PTX", "sm_80 compute_80"),
        ("7.5;8.0 12.0+PTX", "sm_75 sm_80 sm_120 compute_120"),
        ("sm_80, compute_80", "sm_80 compute_80"),
        ("[10.0, gfx90a]", "sm_100 gfx90a"),
    ],
)
def test_targets_as_people_write_them(tmp_path, written, names):
    assert [target.name for target in read_kernel(tmp_path, f"archs: {written}").targets] == names.split()


def test_dtype_aliases_are_reported_by_numpys_names(tmp_path):
    kernel = read_kernel(tmp_path, "dtypes: {T: [f16, BF16, float, double, i32], U: half, V: {h: fp16}}")
    assert {axis.name: axis.labels for axis in kernel.axes} == {
        "T": ("float16", "bfloat16", "float32", "float64", "int32"),
        "U": ("float16",),
        "V": ("h",),
    }
    assert kernel.axes[2].choices[0].value == "float16"


def test_axes_come_in_one_order_however_they_are_written(tmp_path):
    kernel = read_kernel(tmp_path, "tune: {B: 1}\nparams: {P: 2}\ndtypes: float32")
    assert [(axis.name, axis.kind) for axis in kernel.axes] == [("T", "dtype"), ("P", "param"), ("B", "tune")]


def test_scalars_mean_what_a_programmer_expects(tmp_path):
    (axis,) = read_kernel(tmp_path, 'params: {P: [1e-5, on, off, yes, no, true, "256", 0x10, -3, 1_000, 1:30]}').axes
    expected = (1e-5, "on", "off", "yes", "no", True, 256, 16, -3, 1000, "1:30")
    assert [(type(label), label) for label in axis.labels] == [(type(label), label) for label in expected]


def test_a_mapping_means_label_to_value(tmp_path):
    op, tile = read_kernel(tmp_path, "params: {op: {add: a + b}}\ntune: {TILE: {small: {M: 64, N: 32}}}").axes
    assert [(c.label, c.value) for c in (*op.choices, *tile.choices)] == [
        ("add", "a + b"),
        ("small", {"M": 64, "N": 32}),
    ]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("{max: fmaxf(a, b), min: fminf(a, b)}", ["fmaxf(a, b)", "fminf(a, b)"]),
        ("{clamp: min(max(a, 0), 1), id: a}", ["min(max(a, 0), 1)", "a"]),
        ("{é: größe(a, b), z: f(é, b)}", ["größe(a, b)", "f(é, b)"]),
        ("{f: fma(a,\n    b, c)}", ["fma(a, b, c)"]),
        ("{t: Tile<64, 32>, lt: a < b, gt: a > b}", ["Tile<64, 32>", "a < b", "a > b"]),
        ("[f(a, b), g(1, 2, 3)]", ["f(a, b)", "g(1, 2, 3)"]),
    ],
)
def test_values_that_yaml_splits_at_commas_are_joined_again(tmp_path, written, values):
    (axis,) = read_kernel(tmp_path, f"params:\n  op: {written}").axes
    assert [choice.value for choice in axis.choices] == values


def test_anchors_and_merge_keys(tmp_path):
    spec = read(
        tmp_path,
        """
        x-a: &a {template: k.j2, doc: from a, dtypes: &types [float16]}
        x-b: &b {doc: from b, tune: {B: 1}}
        kernels:
          first: {<<: [*a, *b]}
          second: {doc: own, <<: *a, dtypes: {U: *types}}
        """,
    )
    assert [(k.doc, [axis.name for axis in k.axes]) for k in spec.kernels] == [("from a", ["T", "B"]), ("own", ["U"])]


def test_conditions_take_one_expression_or_a_list(tmp_path):
    kernel = read_kernel(tmp_path, "where: cc >= 80\nwhen: [n > 1, min(n, 2) > 1]\nrequire: n\nargs: {n: int32}")
    assert [texts(kernel.where), texts(kernel.when), texts(kernel.require)] == [
        ["cc >= 80"],
        ["n > 1", "min(n, 2) > 1"],
        ["n"],
    ]


def test_lets_may_be_written_in_any_order(tmp_path):
    assert list(read_kernel(tmp_path, "let: {C: B + 1, B: A + 1, A: 1}").lets) == ["A", "B", "C"]


def test_launch_by_grid(tmp_path):
    keys = """
        args: {n: int32, m: int32}
        launch:
          grid: [cdiv(n, 32), cdiv(m, 32)]
          block: 256
          cluster: [2, 1, 1]
          shared: 4 * n
          cooperative: True
    """
    launch = read_kernel(tmp_path, keys).launch
    assert texts(launch.grid) == ["cdiv(n, 32)", "cdiv(m, 32)"]
    assert texts([*launch.block, *launch.cluster, launch.shared]) == ["256", "2", "1", "1", "4 * n"]
    assert (launch.cooperative, launch.pdl) == (True, False)


def test_launch_by_size(tmp_path):
    keys = "args: {n: int32}\nlaunch: {size: n, max_waves: 4, pdl: true, shared: {sizeof: Smem<128, 64>}}"
    launch = read_kernel(tmp_path, keys).launch
    assert texts([launch.size, launch.max_waves, launch.shared.type]) == ["n", "4", "Smem<128, 64>"]
    assert (launch.cooperative, launch.pdl) == (False, True)


def test_budget(tmp_path):
    keys = "budget: {registers: 64, spill_bytes: 0, stack_bytes: '16', shared_bytes: 48 * 1024, min_occupancy: .5}"
    assert [limit.value for limit in read_kernel(tmp_path, keys).budget] == [64, 0, 16, 49152, 0.5]


def test_reference_and_shapes(tmp_path):
    keys = """
        test:
          reference: ref.py:f
          shapes: [{rows: [2, 3], cols: 2**10, eps: 1e-5}]
          tune_shapes: {rows: 4096}
          ranges: {x: [-1, 2.5]}
          rtol: 1e-3
          atol: 0
    """
    test = read_kernel(tmp_path, keys).test
    assert (test.function, test.rtol, test.atol, test.ranges) == ("f", 0.001, 0, {"x": (-1, 2.5)})
    assert (test.shapes, test.tune_shapes) == (({"rows": (2, 3), "cols": 1024, "eps": 1e-5},), ({"rows": 4096},))


def test_one_of_may_come_before_its_members(tmp_path):
    spec = read(tmp_path, "kernels:\n  any: {one_of: [b, a]}\n  a: {source: k.j2}\n  b: {source: k.j2}")
    assert spec.kernels[0].one_of == ("b", "a")


def test_a_section_that_is_all_commented_out_is_absent(tmp_path):
    kernel = read_kernel(tmp_path, "tune:\n  # B: [1, 2]\nargs:\n  # n: int32")
    assert (kernel.axes, kernel.args) == ((), None)


def test_a_kernel_may_share_a_name_with_a_bundles_method(tmp_path):
    assert read(tmp_path, HEAD.replace("  k:", "  close:")).kernels[0].name == "close"


def test_a_source_string_takes_the_same_keys_as_python_values():
    keys = {"dtypes": [numpy.float32], "tune": {"B": range(1, 3)}, "defines": {"ON": True}, "cuda": 12}
    spec = spec_from_source("\ufeffa\r\nb", "ns::fill<{{ T }}, {{ B }}>", archs=[Target("sm_80")], **keys)
    assert (spec.kernels[0].name, spec.cuda) == ("fill", 12)
    assert [(r.source, r.entry, r.options) for r in render_all(spec)] == [
        ("a\nb\n", f"ns::fill<float, {block}>", ("-DON=true",)) for block in (1, 2)
    ]
    assert "did you mean 'dtypes'" in refusal(spec_from_source, "", "fill", dtype="float32")


def test_a_doc_loses_only_its_outer_and_trailing_space(tmp_path):
    assert read(tmp_path, spec_text("doc: |\n  One.  \n\n    Two.")).kernels[0].doc == "One.\n\n  Two."


def test_native_stands_for_this_machines_gpus(driver, tmp_path):
    driver.configure("8.6", "9.0", "8.6")
    assert [target.name for target in read_kernel(tmp_path, "archs: [native, 7.5]").targets] == [
        "sm_86",
        "sm_90",
        "sm_75",
    ]


def test_native_without_a_driver_says_what_to_write(tmp_path):
    project = make_project(tmp_path, spec_text("archs: native"), {"k.j2": ""})
    process = project.cli("render", env={"RTCBUILD_DRIVER": tmp_path / "missing.so"})
    assert process.returncode == 2
    assert "kernels.yaml:5: the target 'native' needs a GPU" in process.stderr
