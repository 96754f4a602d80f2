"""Acts out kernels.cu on the stand-in driver, and says what `rtcbuild test` must make of it there and on a GPU."""

import ctypes
from xml.etree import ElementTree

import numpy as np

NONE, WRONG_SIGN, MISSING_TERM, SWAPPED, ONE_WRONG_ELEMENT, SKIPS_LAST = range(6)
# For each bug: the kind of failure, and a part of its message.
FINDINGS = {
    "none": (None, ""),
    "wrong_sign": ("gradient", "that of w["),
    "missing_term": ("gradient", "that of x["),
    "swapped": ("gradient", "that of x["),
    "one_wrong_element": ("gradient", "that of x[617]"),
    "skips_last": ("unwritten", "the first is grad_x[999]"),
}


def act_gated(launch):
    is_backward, dtype = "back" in launch.symbol, np.dtype("float16" if "half" in launch.symbol else "float32")
    count = 5 if is_backward else 4
    n = launch.scalar(count, "int32")
    memory = ctypes.c_char * (n * dtype.itemsize)
    arrays = [np.frombuffer(memory.from_address(launch.pointer(at)), dtype) for at in range(count)]
    x, w, third = (array.astype("float32") for array in arrays[:3])
    if not is_backward:
        arrays[3][:] = x * x * w + third
        return
    bug = launch.scalar(6, "int32")
    results = [(1 if bug == MISSING_TERM else 2) * x * w * third, (-1 if bug == WRONG_SIGN else 1) * x * x * third]
    results[0][617:618] += 2 * (bug == ONE_WRONG_ELEMENT)
    done = n - (bug == SKIPS_LAST)
    for array, result in zip(arrays[3:], results[::-1] if bug == SWAPPED else results, strict=True):
        array[:done] = result[:done]


def assert_found(junit):
    cases = {case.get("name").partition(" for ")[0]: case for case in ElementTree.parse(junit).iter("testcase")}
    for dtype in ("float16", "float32"):
        for bug, (kind, message) in FINDINGS.items():
            assert list(cases[f"gated[T={dtype}, BUG={bug}]"]) == []
            found = [
                (one.get("type", one.tag), one.get("message")) for one in cases[f"gated.backward[T={dtype}, BUG={bug}]"]
            ]
            assert [(one, message in text) for one, text in found] == ([(kind, True)] if kind else []), found
