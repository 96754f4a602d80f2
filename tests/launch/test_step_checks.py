"""A step skips the checks that its operation has made, and still refuses all that its kernel does when called alone."""

import math
import random

import yaml

import rtcbuild

SOURCE = "__global__ void k() {}"
COUNT = 60
DIMS = ["n", "*n", "n, m", "m, n", "*n, m", "m, *n", "n, n", "2, n", "...", "*n, 2"]
GROUPS = [(2,), (4,), (2, 2), (1, 2), ()]


def inputs(draw, like=None):
    """Two arrays to read and one to write, often declared as in `like`."""
    declared = {}
    for name, role in (("a", "in"), ("b", "in"), ("c", "inout")):
        words = [
            role,
            *(word for word in ("optional", "strided") if draw.random() < 0.25 and (name, word) != ("a", "optional")),
        ]
        dims = draw.choice(DIMS[:3] if draw.random() < 0.6 else DIMS)
        own = {"type": f"{' '.join(words)} {draw.choice(['T', 'T', 'float32'])}[{dims}]"}
        own |= {"alias": "a"} if name == "c" and draw.random() < 0.3 else {}
        declared[name] = like[name] if like and draw.random() < 0.6 else own
    return declared


def kernels(number):
    draw = random.Random(number)
    outer = inputs(draw)
    inner = inputs(draw, outer)
    swap = draw.choice([{}, {}, {"a": "b", "b": "a"}, {"b": "a"}, {"b": "c"}])
    code = {"source": "k.cu", "entry": "k", "args": {}, "launch": {"grid": 1, "block": 1}}
    types = {"dtypes": ["float32", "int32"]}
    return {
        f"outer{number}": {**code, **types, "inputs": outer},
        f"inner{number}": {**code, **types, "inputs": inner},
        f"both{number}": {**types, "inputs": outer, "steps": [{"run": f"inner{number}", "with": {**swap, "T": "T"}}]},
    }


KERNELS = {name: kernel for number in range(COUNT) for name, kernel in kernels(number).items()}
SPEC = yaml.safe_dump({"archs": ["sm_90"], "kernels": KERNELS}, sort_keys=False)


def refusal(kernel, arguments):
    try:
        kernel.explain(**arguments)
    except rtcbuild.ArgumentError as error:
        return str(error).partition("\n")[0].partition("(): ")[2]
    return None


def test_an_operation_refuses_exactly_what_its_own_call_or_its_step_would(driver, ops):
    draw, memory = random.Random(1), rtcbuild.DeviceArray(256, "float32")
    taken = refused = 0
    for number in range(COUNT):
        given = KERNELS[f"both{number}"]["steps"][0]["with"]
        for _ in range(60):
            arrays, group = {"T": "float32"}, draw.choice(GROUPS)
            sizes = {"*n": group, "n": (math.prod(group),), "m": (draw.choice([2, 4]),), "2": (2,)}
            for position, name in enumerate("abc"):
                dims = KERNELS[f"outer{number}"]["inputs"][name]["type"].partition("[")[2][:-1].split(", ")
                shape = [size for dim in dims for size in sizes.get(dim, draw.choice(GROUPS))]
                strides = [1, 4, 16][: len(shape)] if draw.random() < 0.2 else None
                offset = 64 * position if draw.random() < 0.85 else 0
                arrays[name] = memory.view(shape, strides, "float32", offset) if draw.random() < 0.9 else None
            if refusal(ops[f"outer{number}"], arrays):
                continue
            alone = refusal(ops[f"inner{number}"], {name: arrays[given.get(name, name)] for name in arrays})
            within = refusal(ops[f"both{number}"], arrays)
            assert (within and within.partition("(): ")[2]) == alone, (number, arrays)
            taken, refused = taken + (not alone), refused + bool(alone)
    assert min(taken, refused) > 200
