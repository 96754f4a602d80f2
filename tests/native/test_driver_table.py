"""The launcher includes no vendor's header, so here its prototypes, codes and structs are held against them."""

import re
import sysconfig

import pytest

from rtcbuild.lower import tensor_maps
from tests.hip.headers import HIP_FLAGS, hip_include_dirs, hip_runtime
from tests.native.harness import NATIVE
from tests.support.driver import cuda_include_dir
from tests.support.projects import run, succeeded

# For each file: the launcher's expression, CUDA's, and HIP's. None is for what that driver is never asked.
CODES = {
    "driver.c": [
        ("NOT_INITIALIZED", "CUDA_ERROR_NOT_INITIALIZED", "hipErrorNotInitialized"),
        ("STUB_LIBRARY", "CUDA_ERROR_STUB_LIBRARY", None),
        ("NO_DEVICE", "CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice"),
        ("RTCB_CAPTURE_RELAXED", "CU_STREAM_CAPTURE_MODE_RELAXED", "hipStreamCaptureModeRelaxed"),
        ("POOL_PINNED", "CU_MEM_ALLOCATION_TYPE_PINNED", None),
        ("POOL_ON_DEVICE", "CU_MEM_LOCATION_TYPE_DEVICE", None),
        ("POOL_RELEASE_THRESHOLD", "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD", None),
        ("offsetof(rtcb_pool_properties, allocation_type)", "offsetof(CUmemPoolProps, allocType)", None),
        ("offsetof(rtcb_pool_properties, handle_types)", "offsetof(CUmemPoolProps, handleTypes)", None),
        ("offsetof(rtcb_pool_properties, location_type)", "offsetof(CUmemPoolProps, location.type)", None),
        ("offsetof(rtcb_pool_properties, location)", "offsetof(CUmemPoolProps, location.id)", None),
        ("RTCB_ATTRIBUTE_COOPERATIVE", "CU_LAUNCH_ATTRIBUTE_COOPERATIVE", None),
        ("RTCB_ATTRIBUTE_CLUSTER", "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION", None),
        ("RTCB_ATTRIBUTE_PDL", "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION", None),
        ("sizeof(rtcb_launch_attribute)", "sizeof(CUlaunchAttribute)", None),
        ("offsetof(rtcb_launch_attribute, value[0])", "offsetof(CUlaunchAttribute, value.cooperative)", None),
        ("offsetof(rtcb_launch_attribute, value[2])", "offsetof(CUlaunchAttribute, value.clusterDim.z)", None),
        ("offsetof(rtcb_launch_config, grid[2])", "offsetof(CUlaunchConfig, gridDimZ)", None),
        ("offsetof(rtcb_launch_config, block[2])", "offsetof(CUlaunchConfig, blockDimZ)", None),
        ("offsetof(rtcb_launch_config, shared)", "offsetof(CUlaunchConfig, sharedMemBytes)", None),
        ("offsetof(rtcb_launch_config, stream)", "offsetof(CUlaunchConfig, hStream)", None),
        ("offsetof(rtcb_launch_config, attributes)", "offsetof(CUlaunchConfig, attrs)", None),
        ("offsetof(rtcb_launch_config, attribute_count)", "offsetof(CUlaunchConfig, numAttrs)", None),
        ("RTCB_TENSOR_MAP_BYTES", "sizeof(CUtensorMap)", None),
        ("RTCB_BUFFER_ALIGN % _Alignof(CUtensorMap)", "0", None),
        ("HIP_PROPERTIES_BYTES", None, "sizeof(hipDeviceProp_tR0600)"),
        ("HIP_ARCHITECTURE_OFFSET", None, "offsetof(hipDeviceProp_tR0600, gcnArchName)"),
    ],
    "fit.c": [
        ("MAX_DYNAMIC_SHARED", "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", None),
        ("ALLOW_LARGE_CLUSTERS", "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED", None),
    ],
    "modules.c": [
        ("INVALID_IMAGE", "CUDA_ERROR_INVALID_IMAGE", "hipErrorInvalidImage"),
        ("NO_BINARY", "CUDA_ERROR_NO_BINARY_FOR_GPU", "hipErrorNoBinaryForGpu"),
        ("INVALID_PTX", "CUDA_ERROR_INVALID_PTX", "hipErrorInvalidKernelFile"),
        ("NO_JIT", "CUDA_ERROR_JIT_COMPILER_NOT_FOUND", None),
        ("PTX_TOO_NEW", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", None),
        ("JIT_DISABLED", "CUDA_ERROR_JIT_COMPILATION_DISABLED", None),
        ("INVALID_SOURCE", "CUDA_ERROR_INVALID_SOURCE", "hipErrorInvalidSource"),
        ("MAX_THREADS", "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK", "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK"),
        ("STATIC_SHARED", "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES", "HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES"),
        ("REGISTERS", "CU_FUNC_ATTRIBUTE_NUM_REGS", "HIP_FUNC_ATTRIBUTE_NUM_REGS"),
        ("CLUSTER_WIDTH", "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH", None),
        ("CLUSTER_WIDTH + 1", "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT", None),
        ("CLUSTER_WIDTH + 2", "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH", None),
    ],
    "launch.c": [
        ("LAST_SPECIAL_STREAM", "CU_STREAM_PER_THREAD", None),
        ("FIRST_FAULT", "CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress"),
        ("OUT_OF_RESOURCES", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "hipErrorLaunchOutOfResources"),
        ("LAST_FAULT", "CUDA_ERROR_LAUNCH_FAILED", "hipErrorLaunchFailure"),
    ],
    "symbols.c": [("SYMBOL_NOT_FOUND", "CUDA_ERROR_NOT_FOUND", "hipErrorNotFound")],
    "variables.c": [
        ("EVENT_WITHOUT_TIMING", "CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming"),
        ("EVENT_IS_EXTERNAL", "CU_EVENT_WAIT_EXTERNAL", None),
        ("EVENT_IS_EXTERNAL", "CU_EVENT_RECORD_EXTERNAL", None),
    ],
    "../runtime/native/py_driver.c": [
        ("PRINTF_LIMIT", "CU_LIMIT_PRINTF_FIFO_SIZE", "hipLimitPrintfFifoSize"),
        ("NOT_READY", "CUDA_ERROR_NOT_READY", "hipErrorNotReady"),
        ("WITHOUT_TIMING", "CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming"),
        ("DEVICE_OF_POINTER", "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL", "HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL"),
    ],
    # Those that the builder keeps.
    "core.h": [
        *((code, f"CU_TENSOR_MAP_DATA_TYPE_{name.upper()}", None) for name, code in tensor_maps._DTYPES.items()),
        *((code, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * size}", None) for size, code in tensor_maps._BY_SIZE.items()),
    ],
}
# Each field of rtcb_device, and its name after CU_DEVICE_ATTRIBUTE_ and after hipDeviceAttribute.
FIGURES = [
    ("major", "COMPUTE_CAPABILITY_MAJOR", "ComputeCapabilityMajor"),
    ("minor", "COMPUTE_CAPABILITY_MINOR", "ComputeCapabilityMinor"),
    ("sm_count", "MULTIPROCESSOR_COUNT", "MultiprocessorCount"),
    ("warp", "WARP_SIZE", "WarpSize"),
    ("max_threads", "MAX_THREADS_PER_BLOCK", "MaxThreadsPerBlock"),
    *((f"max_block[{i}]", f"MAX_BLOCK_DIM_{axis}", f"MaxBlockDim{axis}") for i, axis in enumerate("XYZ")),
    *((f"max_grid[{i}]", f"MAX_GRID_DIM_{axis}", f"MaxGridDim{axis}") for i, axis in enumerate("XYZ")),
    ("default_shared", "MAX_SHARED_MEMORY_PER_BLOCK", "MaxSharedMemoryPerBlock"),
    ("max_shared", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", "MaxSharedMemoryPerBlock"),
    ("cooperative", "COOPERATIVE_LAUNCH", "CooperativeLaunch"),
    ("clusters", "CLUSTER_LAUNCH", None),
    ("threads_per_sm", "MAX_THREADS_PER_MULTIPROCESSOR", "MaxThreadsPerMultiProcessor"),
    ("l2_bytes", "L2_CACHE_SIZE", "L2CacheSize"),
]
# Two types are passed alike if they have one size, both or neither is a float, and so too for what they point to.
PASSED_ALIKE = """
#include <type_traits>
template <class T, class = void> constexpr bool sized = false;
template <class T> constexpr bool sized<T, decltype(void(sizeof(std::enable_if_t<!std::is_void_v<T>, T>)))> = true;
template <class A, class B> constexpr bool alike() {
  if constexpr (!sized<A> || !sized<B>) return true;
  else if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>)
    return alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
  else return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B>;
}
template <class R, class... A, class S, class... B> constexpr bool alike(R (*)(A...), S (*)(B...)) {
  if constexpr (sizeof...(A) != sizeof...(B)) return false;
  else return alike<R, S>() && (alike<A, B>() && ...);
}
#define ALIKE(ours, theirs) alike((std::add_pointer_t<ours>)nullptr, (std::add_pointer_t<theirs>)nullptr)
static_assert(!ALIKE(int(int), int(long)) && !ALIKE(int(int *), int(long *)) && !ALIKE(int(int), int(int, int)));
#define _Alignas alignas
"""


class Vendor:
    def __init__(self, column, include_dir, folder):
        self.column = column
        self.include = f"#include <{('cuda.h', 'hip/hip_runtime_api.h')[column]}>\n"
        self.flags = ["-isystem", include_dir, "-isystem", sysconfig.get_path("include"), "-I", NATIVE, *HIP_FLAGS]
        self.folder = folder

    def compile(self, source, *flags, compiler="gcc"):
        path = self.folder / ("check.c" if compiler == "gcc" else "check.cpp")
        path.write_text(self.include + source)
        return succeeded(run(compiler, *self.flags, path, *flags, cwd=self.folder))


@pytest.fixture(params=[0, 1], ids=["CUDA", "HIP"])
def releases(request, tmp_path):
    folders = hip_include_dirs() if request.param else [cuda_include_dir()]
    return [Vendor(request.param, folder, tmp_path) for folder in folders]


def symbols(column, folder):
    """Return a vendor's symbol for each function of the table that it has."""
    (folder / "rows.c").write_text(
        '#include "driver.h"\n#define ROW(name, needed, cuda, hip, types) @name cuda hip\nRTCB_DRIVER_FUNCTIONS(ROW)'
    )
    rows = re.findall(r'@(\w+) "(\w*)" "(\w*)"', succeeded(run("gcc", "-E", "-I", NATIVE, folder / "rows.c")))
    assert len(rows) > 50
    return {name: both[column] for name, *both in rows if both[column]}


def test_functions_take_what_the_headers_declare(releases, tmp_path):
    for vendor in releases:
        # C++ has overloads of some of them, so the prototypes come from C. cuda.h declares old versions only inside.
        inside = ["-D__CUDA_API_VERSION_INTERNAL"]
        vendor.compile("", "-fsyntax-only", "-aux-info", "prototypes", *inside)
        declared = re.findall(r"extern (\w+) (\w+) (\(.*\));", (tmp_path / "prototypes").read_text())
        prototypes = {symbol: result + parameters for result, symbol, parameters in declared}
        checks = [
            f'static_assert(ALIKE(decltype(*rtcb_driver.{name}), {prototypes[symbol]}), "{symbol}");'
            for name, symbol in symbols(vendor.column, tmp_path).items()
        ]
        source = "\n".join([PASSED_ALIKE, '#include "driver.h"', *checks])
        vendor.compile(source, "-std=c++2b", "-fsyntax-only", compiler="g++")


@pytest.mark.parametrize("file", CODES)
def test_codes_and_structs_match_the_headers(releases, file):
    for vendor in releases:
        pairs = [(ours, both[vendor.column]) for ours, *both in CODES[file] if both[vendor.column]]
        checks = [f'_Static_assert((long)({ours}) == (long)({theirs}), "{ours}");' for ours, theirs in pairs]
        vendor.compile("\n".join([f'#include "{file}"', *checks]), "-fsyntax-only")


def test_each_figure_of_a_device_is_asked_for_by_the_headers_code(releases, tmp_path):
    for vendor in releases:
        prefix = ("CU_DEVICE_ATTRIBUTE_", "hipDeviceAttribute")[vendor.column]
        expected = [(field, both[vendor.column]) for field, *both in FIGURES]
        shown = [
            f"show(offsetof(rtcb_device, {field}), {prefix + name if name else 'NONE'});" for field, name in expected
        ]
        source = f"""
            #include <stdio.h>
            #include "driver.c"
            static void show(size_t offset, int code) {{ printf("%zu:%d ", offset, code); }}
            int main(void) {{
              for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
                show(figures[i].offset, figures[i].codes[{vendor.column}]);
              puts("");
              {" ".join(shown)}
            }}
        """
        vendor.compile(source, NATIVE / "errors.c", NATIVE / "system.c", "-ldl", "-pthread", "-o", "figures")
        ours, theirs = succeeded(run(tmp_path / "figures")).splitlines()
        assert sorted(ours.split()) == sorted(theirs.split())


def test_real_hip_library_exports_every_symbol(tmp_path):
    exported = re.findall(r" T (\w+)", succeeded(run("nm", "-D", hip_runtime())))
    assert set(symbols(1, tmp_path).values()) <= set(exported)
