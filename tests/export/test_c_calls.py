"""Exported C against the Python launcher: the same calls give the same driver calls, or the same refusal."""

import ctypes
import re
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import rtcbuild
from rtcbuild.export.c import write_c
from tests.export.c_cases import (
    IDLE,
    LAUNCHED,
    MISTAKES,
    ON_SECOND,
    PLAIN,
    PRELUDE,
    REFUSED,
    SAME,
    SHAPES,
    SOURCE,
    SPEC,
    STATEMENTS,
    TUNING,
    USUAL,
)
from tests.export.test_c_files import STRICT
from tests.support.arrays import DTYPES, exchange_library, read_array
from tests.support.driver import ILLEGAL_ADDRESS, OUT_OF_MEMORY
from tests.support.projects import make_project, run, succeeded

ERRORS = [None, rtcbuild.ArgumentError, rtcbuild.LaunchError, rtcbuild.DriverError, rtcbuild.NoImageError]


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_void_p),
    )


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("c"), SPEC, {"k.cu": SOURCE, "kernels.tuning.yaml": TUNING})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tuning results are made up, and so count as stale.
        bundle = project.build()
    cases = "".join(f"    case {number}: return ops_{text};\n" for number, text in enumerate(STATEMENTS))
    head = "int call(int number, char *memory, void *stream, rtcbuild_array *out)"
    source = project.write("calls.c", f"{PRELUDE}{head} {{\n  switch (number) {{\n{cases}  }}\n  return -1;\n}}\n")
    library = project.root / "calls.so"
    _, exported = write_c(bundle, project.root)
    succeeded(run("gcc", "-std=c11", *STRICT, "-shared", "-fPIC", source, exported, "-o", library))
    return bundle, library


class Both:
    """Makes calls through either launcher, on the same memory."""

    def __init__(self, built, driver, device=0):
        self.driver, self.device, self.ops = driver, device, rtcbuild.load(built[0])
        self.library, self.arrays = ctypes.CDLL(str(built[1])), exchange_library(driver)
        self.library.ops_error.restype = ctypes.c_char_p
        self.memory, self.stream = driver.allocate(4 << 16, device), driver.stream(device)
        self.outputs = (Array * 2)()

    def array(self, page, dtype, *shape, strides=None):
        host = self.driver.memory(self.memory + (page << 16), shape, dtype)
        return self.arrays(
            as_strided(host, shape, [s * host.itemsize for s in strides]) if strides else host, self.device
        )

    def evaluate(self, text):
        names = {"A": self.array, "X": lambda n: self.array(0, "f4", n), "Y": lambda n: self.array(1, "f4", n)}
        return eval(f"ops.{text}", {"ops": self.ops, "stream": self.stream, "PLAIN": PLAIN, **names})

    def in_python(self, text):
        self.driver.forget()
        try:
            self.evaluate(text)
        except rtcbuild.Error as error:
            return type(error), str(error), self._log()
        return None, "", self._log()

    def call(self, text):
        pointers = map(ctypes.c_void_p, (self.memory, self.stream))
        error = ERRORS[self.library.call(STATEMENTS.index(text), *pointers, self.outputs)]
        return error, self.library.ops_error().decode() if error else ""

    def in_c(self, text):
        self.driver.forget()
        return *self.call(text), self._log()

    def agree(self, text, prepare=lambda: None):
        """Return the error's class, and the kinds of what the driver was asked."""
        prepare()
        error, message, log = self.in_python(text)
        prepare()
        c_error, c_message, c_log = self.in_c(SAME[text])
        assert (c_error, c_log) == (error, log), c_message
        assert c_message == message
        return error, [entry["kind"] for entry in log]

    def _log(self):
        """Return what the driver was asked, less the handles and addresses that each launcher has of its own."""
        entries = [vars(entry) for entry in self.driver.entries()]
        own = [struct.pack("Q", entry["address"]) for entry in entries if entry["kind"] == "allocate"]
        mapped = any(entry["kind"] == "tensormap" for entry in entries)
        for entry in entries:
            for name in ("module", "number", "event"):
                entry.pop(name, None)
            for name in ("address", "source"):
                if not 0 <= entry.get(name, self.memory) - self.memory < 4 << 16:
                    del entry[name]
            if "parameters" in entry:
                entry["parameters"] = [
                    p for p in entry["parameters"] if p not in own and not (mapped and len(p) == 128)
                ]
        return entries


@pytest.mark.parametrize("text", LAUNCHED)
def test_call_launches_what_python_launches(built, driver, text):
    both = Both(built, driver)
    for _ in range(2):
        error, kinds = both.agree(text)
        assert (error, kinds.count("launch")) == (None, 1)
    assert "load" not in kinds


@pytest.mark.parametrize("text", REFUSED)
def test_call_is_refused_in_pythons_words(built, driver, text):
    error, kinds = Both(built, driver).agree(text)
    assert error
    assert "launch" not in kinds


@pytest.mark.parametrize("text", IDLE)
def test_call_with_nothing_to_do_launches_nothing(built, driver, text):
    error, kinds = Both(built, driver).agree(text)
    assert (error, kinds.count("launch")) == (None, 0)


def test_no_choice_sticks_to_the_next_call(built, driver):
    both = Both(built, driver)
    for text in [*LAUNCHED, *REFUSED, *reversed(LAUNCHED)]:
        both.agree(text)


def test_tuning_rules_of_this_gpu_or_else_its_like_choose(built, driver):
    both, found = Both(built, driver), []
    for n, p in [(10, 1), (11, 1), (9, 1), (10, 2)]:
        both.in_c(f"tuned(X({n}), Y({n}), {p}, NULL, NULL)")
        found.append((driver.last.block[0], driver.last.grid[0]))
    assert found == [(64, 2), (128, 2), (32, 1), (128, 1)]


@pytest.mark.parametrize("version", [(12, 0), (13, 9)])
@pytest.mark.parametrize("device", ["7.5", "8.0", "8.7", "8.9", "9.0", "10.0", "12.1"])
def test_each_gpu_and_driver_gets_pythons_image_or_reasons(built, driver, device, version):
    driver.configure(device, version=version)
    both = Both(built, driver)
    for text in (USUAL, "either(X(8), y=Y(8))", "either(A(0, 'i1', 8), y=Y(8))", "vector(X(8), y=Y(8))"):
        both.agree(text)


@pytest.mark.parametrize(
    ("device", "refused", "ran"),
    [("8.9", "sm_86", "sm_80"), ("8.0", "sm_80", "compute_80"), ("10.0", "compute_80", None)],
)
def test_image_that_the_driver_refuses_gives_way_to_the_next(built, driver, device, refused, ran):
    driver.configure(device)
    both = Both(built, driver)
    driver.refuse(refused)
    error, kinds = both.agree(USUAL)
    assert (error, kinds.count("refuse")) == (None if ran else rtcbuild.NoImageError, 1)
    assert [launch.target for launch in driver.launches] == [ran] * bool(ran)
    assert "refuse" not in both.agree(USUAL)[1]


@pytest.mark.parametrize(
    ("function", "code", "text"),
    [("cuLaunchKernel", ILLEGAL_ADDRESS, USUAL), ("cuMemAlloc", OUT_OF_MEMORY, "extras(X(4), y=A(1, 'f4', 2, 4))")],
)
def test_failed_launch_is_reported_and_the_next_works(built, driver, function, code, text):
    both = Both(built, driver)
    assert both.agree(text, lambda: driver.fail(function, code))[0] is rtcbuild.LaunchError
    assert both.agree(text)[0] is None


def test_load_that_fails_is_tried_again(built, driver):
    both = Both(built, driver)
    driver.fail("cuModuleLoadData", OUT_OF_MEMORY)
    error, message, _ = both.in_c(SAME[USUAL])
    assert error is rtcbuild.DriverError
    assert re.match(r"usual\(\): .*OUT_OF_MEMORY", message)
    assert both.agree(USUAL) == (None, ["load", "launch"])


@pytest.mark.parametrize("text", MISTAKES)
def test_mistake_that_only_c_allows_is_refused(built, driver, text):
    error, message, log = Both(built, driver).in_c(text)
    assert (error, log) == (rtcbuild.ArgumentError, [])
    assert MISTAKES[text] in message


@pytest.mark.parametrize("text", SHAPES)
def test_shapes_are_those_that_python_allocates(built, driver, text):
    both = Both(built, driver)
    error, _, log = both.in_c(SHAPES[text])
    assert (error, {entry["kind"] for entry in log} - {"load"}) == (None, set())
    returned = both.evaluate(text)
    expected = [
        read_array(driver, one)[0]
        for one in (returned if isinstance(returned, tuple) else [returned])
        if one is not None
    ]
    found = [(np.dtype(DTYPES[one.dtype - 1]), tuple(one.shape[: one.rank])) for one in both.outputs if one.dtype]
    assert found == [(host.dtype, host.shape) for host in expected]


def test_call_goes_to_the_current_device_unless_it_names_one(built, driver):
    driver.configure("9.0", "8.6")
    both, ran = Both(built, driver), []
    for current, text in [(None, SAME[USUAL]), (0, ON_SECOND), (1, SAME[USUAL])]:
        if current is not None:
            driver.make_current(current)
        assert both.in_c(text)[0] is None
        assert driver.current_device() == current
        ran.append((driver.last.device, driver.last.target))
    assert ran == [(0, "sm_90"), (1, "sm_86"), (1, "sm_86")]


def test_device_that_does_not_exist_is_refused(built, driver):
    assert Both(built, driver).call(ON_SECOND) == (
        rtcbuild.DriverError,
        "usual(): there is no GPU 1: the driver sees 1",
    )


def test_after_preload_no_call_loads(built, driver):
    both = Both(built, driver)
    assert both.in_c("preload(-1)")[0] is None
    assert not [entry for text in LAUNCHED.values() for entry in both.in_c(text)[2] if entry["kind"] == "load"]


def test_preload_says_when_nothing_runs_on_the_gpu(built, driver):
    driver.configure("7.5")
    error, message = Both(built, driver).call("preload(-1)")
    assert error is rtcbuild.NoImageError
    assert "capability 7.5" in message


def test_first_call_can_be_captured(built, driver):
    both = Both(built, driver)
    with driver.capture(both.stream):
        assert both.in_c("vector(X(6), Y(6), stream, NULL)")[0] is None
    assert driver.last.captured


def test_threads_load_once_and_keep_their_own_errors(built, driver):
    both, texts = Both(built, driver), [*LAUNCHED.values(), *REFUSED.values()]
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(both.call, [text for text in texts for _ in range(8)]))
    loaded = [entry.checksum for entry in driver.entries("load")]
    assert (len(loaded), len(driver.launches)) == (len(set(loaded)), 8 * len(LAUNCHED))
    assert outcomes == [outcome for outcome in map(both.call, texts) for _ in range(8)]
