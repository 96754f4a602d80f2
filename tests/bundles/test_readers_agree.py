"""The core and the build side each read bundles and apply the target rules. They must give the same answers."""

import copy
import itertools
import random

import pytest

import rtcbuild
from rtcbuild.bundles.offline import open_file
from rtcbuild.runtime.records import AxisRecord, KernelRecord
from tests.bundles.forging import ROUNDS, Forgery, mutate
from tests.bundles.samples import facts, image, write
from tests.support.projects import REPOSITORY, run_python

STORED = sorted((REPOSITORY / "tests/compatibility").glob("*/*.rtcb"))
CAPABILITIES = [53, 60, 62, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121, 130]
GPUS = [*(divmod(cc, 10) for cc in CAPABILITIES), "gfx942", "gfx90a"]
TARGETS = [f"{kind}_{cc}{suffix}" for kind in ("sm", "compute") for cc in CAPABILITIES for suffix in ("", "a", "f")]
LABELS = [-3, 0, 1, 2**70, 0.5, 1e-7, "add", "it's", 'a "b"\\', "é\U0001f680"]


def both(source):
    return rtcbuild.load(source), rtcbuild.Bundle(open_file(source))


def outcome(function, *args, **kwargs):
    try:
        found = function(*args, **kwargs)
    except rtcbuild.Error as error:
        return type(error), str(error)
    return facts(found) if isinstance(found, rtcbuild.Image) else repr(found)


def made_up_kernel(name, draw):
    axes = [
        AxisRecord("B", "tune", draw.sample([32, 64, 128], draw.randint(1, 3))),
        AxisRecord("T", "dtype", ["half", "float32"], ["float16", "float32"]),
        AxisRecord("p", "param", draw.sample(LABELS, draw.randint(1, 3)) if draw.random() < 0.8 else [False, True]),
        AxisRecord("V", "tune", ["narrow", "wide"]),
    ]
    axes = draw.sample(axes, draw.randint(0, 4))
    slots = [{"name": a.name, "kind": "axis", "keys": [*range(1, len(a.labels) + 1)]} for a in axes]
    call = {"signature": f"{name}()", "slots": slots, "positional": 0, "extents": ["n"], "select": "[[],[],[],[],0]"}

    def some(tuned):
        return {a.name: draw.choice(a.labels) for a in axes if (a.kind == "tune") == tuned and draw.random() < 0.9}

    rules = [
        {"gpu": draw.choice("AB"), "capability": draw.choice(["8.0", "9.0"]), "up_to": {"n": 9}}
        | {"axes": some(False), "choice": some(True)}
        for _ in range(draw.randint(0, 6))
    ]
    targets = draw.sample([*TARGETS, "gfx942"], 3) + draw.sample(["sm_80", "sm_90", "compute_80"], draw.randint(0, 2))
    images = [
        image(
            name, dict(zip((a.name for a in axes), labels, strict=True)), target, min_driver=(12, draw.choice([0, 8]))
        )
        for labels in itertools.product(*(axis.labels for axis in axes))
        for target in dict.fromkeys(targets)
        if draw.random() < 0.7
    ]
    return KernelRecord(name, "A  doc.", axes, call, tuning=rules), images


@pytest.mark.parametrize("seed", range(12))
def test_lookups_give_the_same_image_or_the_same_words(tmp_path, seed):
    draw = random.Random(seed)
    kernels = [made_up_kernel(f"k{number}", draw) for number in range(12)]
    call = {"signature": "either()", "slots": [], "positional": 0, "extents": []}
    kernels += [(KernelRecord(f"or{i}", "", (), call, [f"k{i}", f"or{i + 1}", "k11"]), []) for i in range(3)]
    core, python = both(write(tmp_path / "ops.rtcb", *kernels))
    assert list(core) == list(python)
    assert list(map(facts, core.images())) == list(map(facts, python.images()))
    kinds = set()
    for _ in range(300):
        name = draw.choice(list(core))
        axes = {axis.name: axis.labels for call in core[name]._alternatives for axis in call.record.axes}
        chosen = {
            axis: draw.choice([*labels * 9, 7, 1.0, "fp16"]) for axis, labels in axes.items() if draw.random() < 0.8
        }
        query = (name, draw.choice([*GPUS, *[(8, 0), (9, 0)] * 5]), draw.choice([None, (12, 4), (13, 0)]))
        found = outcome(core.lookup, *query, **chosen)
        assert found == outcome(python.lookup, *query, **chosen), (query, chosen)
        kinds.add(found[0] if isinstance(found, tuple) else rtcbuild.Image)
    assert kinds == {rtcbuild.Image, rtcbuild.NoImageError, rtcbuild.ArgumentError}


def test_every_target_is_judged_alike_on_every_gpu(tmp_path):
    call = {"signature": "k()", "slots": [], "positional": 0, "extents": [], "select": "[[],[],[],[],0]"}
    kernels = [(KernelRecord(target, "", (), call), [image(target, {}, target)]) for target in [*TARGETS, "gfx942"]]
    core, python = both(write(tmp_path / "ops.rtcb", *kernels))
    for name, gpu in itertools.product(core, GPUS):
        assert outcome(core.lookup, name, gpu) == outcome(python.lookup, name, gpu)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parent.name)
def test_forged_metadata_is_read_alike_or_refused(path):
    original, draw, read = Forgery.of(path.read_bytes()), random.Random(1), 0

    def images(open_one, data):
        try:
            return [(one.kernel, one.axes, one.target, one.symbol, one._module) for one in open_one(data).images()]
        except rtcbuild.BundleError:
            return None

    for _ in range(ROUNDS // 2):
        data = mutate(copy.deepcopy(original), draw)
        core, python = images(rtcbuild.load, data), images(lambda data: rtcbuild.Bundle(open_file(data)), data)
        if core is not None and python is not None:
            read += 1
            assert ascii(core) == ascii(python) or "\\ud800" in ascii(python)
    assert read > 5


def test_all_but_launching_works_without_the_extension(tmp_path):
    script = """
        import pickle, sys
        sys.modules["rtcbuild.runtime._launcher"] = None
        import rtcbuild
        ops = pickle.loads(pickle.dumps(rtcbuild.load(sys.argv[1])))
        print(len(ops.images()), ops.lookup("scale", "8.6", T="f16", op="add").target, "op: mul" in ops.scale.__doc__)
        print(ops.either.select(), ops.scale.select(op="mul"), hasattr(ops, "nothing"))
        print(rtcbuild.compile("__global__ void k(int n) {}", "k"))
        for launch in (ops.fill, ops.preload):
            try:
                launch()
            except rtcbuild.DriverError as error:
                print("extension is missing" in str(error))
    """
    ops = rtcbuild.load(STORED[0])
    expected = ["34 sm_80 True", f"{ops.either} {ops.scale.select(op='mul')} False"]
    compiled = repr(rtcbuild.compile("__global__ void k(int n) {}", "k"))
    assert run_python(script, STORED[0]).splitlines() == [*expected, compiled, "True", "True"]


def test_one_of_that_reaches_a_kernel_by_many_ways_lists_it_once(tmp_path):
    record, images = made_up_kernel("k40", random.Random(0))
    call = {**record.call, "slots": []}
    ways = [(KernelRecord(f"k{i}", "", (), call, [f"k{min(i + step, 40)}" for step in (1, 2)]), []) for i in range(40)]
    for ops in both(write(tmp_path / "ops.rtcb", (record, images), *ways)):
        assert len(ops.images("k0")) == len(images) > 0
