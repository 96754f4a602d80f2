"""`rtcbuild init --from` writes a spec that builds."""

import json

import jsonschema
import yaml

from rtcbuild.bundles.contents import read_contents
from rtcbuild.cli.main import main
from tests.support.projects import Project

SOURCE = """
    #include <cuda_fp16.h>
    #include <shapes.h>
    #define FILL(T) extern "C" __global__ void fill_##T(T* y, T value) { *y = value; }
    FILL(int)
    namespace ops {
    __global__ void mixed(const __half* x, float4* wide, void* any, Box* boxes, Box box, int2 pair, size_t stream) {}
    }
    __global__ void nothing() {}
    __global__ void twice(int) {}
    __global__ void twice(float) {}
    template <class T, int N> __global__ void scale(T* x) {}
    __global__ void both(float* x) {}
    template <int N> __global__ void both(int* x) {}
    """


def drafted(root, files, *flags):
    project = Project(root)
    sources = [str(project.write(name, text)) for name, text in files.items()]
    status = main(["init", str(root / "new"), "--from", *(s for s in sources if s.endswith(".cu")), *map(str, flags)])
    return status, Project(root / "new")


def test_args_are_drafted_from_the_compiled_signatures(tmp_path, build):
    files = {"my src/ops.cu": SOURCE, "inc/shapes.h": "struct Box { float low, high, mid; };\n"}
    status, project = drafted(tmp_path, files, "-I", tmp_path / "inc", "--arch", "8.0+PTX")
    text = project.spec.read_text()
    spec = yaml.safe_load(text)
    jsonschema.validate(spec, json.loads((project.root / "kernels.schema.json").read_text()))
    assert status == 0
    assert spec["kernels"]["mixed"]["args"] == {
        "x": "in float16[...]",
        "wide": {"type": "inout float32[...]", "reinterpret": True},
        "any": "inout uint8[...]",
        "boxes": {"type": "inout uint8[...]", "reinterpret": True},
        "box": "struct",
        "pair": "struct",
        "arg6": "uint64",
    }
    assert list(spec["kernels"]["fill_int"]["args"].values()) == ["inout int32[...]", "int32"]
    assert "#   entry: scale<...>" in text
    built = build(project)
    assert (list(read_contents(built.data).kernels), built.warnings) == (["fill_int", "mixed", "nothing"], [])


def test_files_with_host_code_and_kernels_of_one_name_build(tmp_path, build):
    kernel = "__global__ void fill(float* y) {}\n"
    files = {
        "a.cu": f"#include <iostream>\n{kernel}void run(float* y) {{ fill<<<1, 1>>>(y); std::cout << 1; }}\n",
        "b.cu": f"#include <torch/extension.h>\n{kernel}",
    }
    _, project = drafted(tmp_path, files, "--arch", "compute_80")
    assert [module["compat"] for module in yaml.safe_load(project.spec.read_text())["modules"]] == ["host", "torch"]
    assert [image.kernel for image in build(project).images] == ["a_fill", "b_fill"]


def test_templates_of_one_type_are_drafted_for_the_floats_that_compile(tmp_path, build):
    header = """
    namespace ops::detail {
    template <typename scalar_t> __global__ void add(const scalar_t* x, scalar_t* y, float* sums, scalar_t by) {}
    template <class T> __global__ void wide(T* x) { static_assert(sizeof(T) == 4); }
    template <class Index> __global__ void gather(float* x, Index i) { x[i] = 0; }
    }
    """
    files = {"k.cu": '#include <torch/extension.h>\n#include "k.cuh"\nvoid run(at::Tensor x) {}\n', "k.cuh": header}
    _, project = drafted(tmp_path, files, "--arch", "compute_80")
    kernels = yaml.safe_load(project.spec.read_text())["kernels"]
    assert {name: kernel["dtypes"] for name, kernel in kernels.items()} == {
        "add": ["float16", "float32"],
        "wide": ["float32"],
    }
    assert list(kernels["add"]["args"].values()) == ["in T[...]", "inout T[...]", "inout float32[...]", "T"]
    assert len(build(project).images) == 3


def test_nothing_is_written_for_a_file_that_does_not_compile(tmp_path, cache_dir, capsys):
    status, project = drafted(tmp_path, {"k.cu": "__global__ void k() { nope; }\n"})
    assert (status, project.root.exists()) == (1, False)
    assert "k.cu:1: error" in capsys.readouterr().err


def test_kernel_of_a_header_is_drafted_with_its_names(tmp_path):
    files = {"main.cu": '#include "k.cuh"\n', "k.cuh": "__global__ void k(float* y, int count) {}\n"}
    _, project = drafted(tmp_path, files, "--arch", "sm_80")
    assert list(yaml.safe_load(project.spec.read_text())["kernels"]["k"]["args"]) == ["y", "count"]
