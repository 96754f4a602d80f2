"""Operations: what each step is given, in which order, and what a refusal says."""

import threading

import pytest

import rtcbuild
from tests.support.arrays import read_array
from tests.support.driver import ILLEGAL_ADDRESS, OUT_OF_MEMORY

SOURCE = """
template <class T> __global__ void parts(const T* x, float* partial, int n) {}
template <class T> __global__ void last(const T* x, float* y, int n, double factor) {}
template <class T> __global__ void tagged(const T* x, T* y, T* work) {}
__global__ void rows(const float* x, const float* bias, float* y, float* extra, int rows, int cols) {}
__global__ void numbers(long long a, unsigned long long b, double c) {}
__global__ void bare(const float* x, float* partial, int n) {}
__device__ int counter;
__global__ void count(float* y) { y[0] = counter++; }
"""
SPEC = """
archs: [sm_80, sm_90]
kernels:
  mean:
    dtypes: [float16, float32]
    inputs: {x: "in T[n]", y: "out float32[]", partial: "scratch float32[cdiv(n, 4)]"}
    steps:
      - {run: parts_of, if: n > 8}
      - {run: last, if: n > 8, with: {x: partial, factor: 1 / n}}
      - {run: last, if: n <= 8, with: {factor: 1 / max(n, 1)}}
  parts_of:
    source: k.cu
    entry: parts<{{ T }}>
    dtypes: [float16, float32]
    args: {x: "in T[n]", partial: "out float32[cdiv(n, 4)]", n: int32}
    launch: {grid: "cdiv(n, 4)", block: 32}
  last:
    source: k.cu
    entry: last<{{ T }}>
    dtypes: [float16, float32]
    require: n < 100
    args: {x: "in T[n]", y: "out float32[]", n: int32, factor: float64 = 2}
    launch: {grid: 1, block: 64}
  twice:
    inputs: {source: "in float32[n]", a: "out float32[]", b: "out zeroed float32[]"}
    steps: [{run: mean, with: {x: source, y: a}}, {run: mean, with: {x: "a[1]", y: b}}]

  tagged: &tagged
    source: k.cu
    entry: tagged<{{ T }}>
    dtypes: [float32]
    params: {OP: {add: 1, a+b: 2, mul: 3}, N: [16, 32, 64]}
    tune: {BLOCK: [128, 256]}
    args: {x: "in T[n]", y: "out T[n]", work: "scratch T[n]"}
    launch: {grid: OP * 100 + N, block: BLOCK}
  labels:
    params: {OP: [add, mul, sub]}
    tune: {BLOCK: [512, 256]}
    let: {N: 16}
    inputs: {x: "in float32[n]", y: "out float32[n]", flip: bool = false}
    steps:
      - tagged
      - {run: tagged, with: {OP: a+b, N: next_pow2(n), BLOCK: null}}
      - {run: tagged, with: {OP: mul if flip else add, N: 64, BLOCK: 128}}

  rows:
    source: k.cu
    args:
      {x: "in float32[*rows, cols]", bias: "in optional float32[cols]", y: "out float32[*rows, cols]",
       extra: "out float32[*rows]", rows: int32, cols: int32}
    launch: {grid: rows, block: 32}
  folded:
    inputs:
      {x: "in strided float32[*lead, n]", bias: "in optional float32[k]", y: "out float32[*lead, n]", parts: int32}
    steps:
      - run: rows
        with:
          x: x[*lead, parts, n // parts]
          y: y[*lead, parts, n // parts]
          bias: bias[n // parts]

  numbers:
    source: k.cu
    args: {a: int64, b: uint64, c: float64}
    launch: {grid: 1, block: 1}
  scalars:
    inputs: {a: int8 = -3, b: uint64 = 18446744073709551615, c: float32 = 0.5}
    steps: [numbers, {run: numbers, with: {a: a * 2 + sm_count, b: 7, c: c * a}}]

  hopper: {<<: *tagged, archs: [sm_90a], params: {}, tune: {}, when: n >= 8, launch: {grid: 90, block: 32}}
  portable: {<<: *tagged, params: {}, tune: {}, launch: {grid: 80, block: 32}}
  either: {one_of: [hopper, portable]}
  through_either:
    inputs: &copy {x: "in float32[n]", y: "out float32[n]"}
    steps: [either]
  on_hopper: {inputs: *copy, steps: [portable, hopper]}
  best: {one_of: [on_hopper, portable]}

  gaps:
    inputs: {x: "in float32[n]", y: "out float32[n]", work: "scratch float32[n]"}
    steps:
      - {run: portable, if: n > 4, with: {y: work}}
      - {run: portable, if: n > 2, with: {x: work}}
  bare: {source: k.cu, launch: {grid: 3, block: 1}}
  count: {source: k.cu, args: {y: "out float32[]"}, launch: {grid: 1, block: 1}}
  undeclared:
    inputs: {x: "in float32[n]", y: "out float32[]", partial: "scratch float32[2]"}
    steps: [bare, {run: last, with: {x: partial}}, count]
"""


def grids(driver):
    return [launch.grid[0] for launch in driver.launches]


def scratch_log(driver):
    return driver.kinds("allocate", "memset", "launch", "free")


def test_steps_run_in_order_with_the_arrays_and_values_that_they_are_given(driver, ops, zeros):
    x, y, stream = zeros(40, "float16"), zeros(()), driver.stream()
    assert ops.mean(x, y=y, stream=stream) is y
    first, second = driver.launches
    assert first.symbol == ops.lookup("parts_of", "9.0", T="float16").symbol
    assert second.symbol == ops.lookup("last", "9.0", T="float32").symbol
    assert (first.stream, second.stream) == (stream, stream)
    assert (first.pointer(0), first.scalar(2, "int32")) == (x.address, 40)
    assert (second.pointer(0), second.pointer(1)) == (first.pointer(1), y.address)
    assert (second.scalar(2, "int32"), second.scalar(3, "float64")) == (10, 1 / 40)


def test_a_step_whose_condition_is_false_is_left_out(driver, ops, zeros):
    x = zeros(8, "float16")
    y = ops.mean(x)
    (only,) = driver.launches
    assert only.symbol == ops.lookup("last", "9.0", T="float16").symbol
    assert (only.pointer(0), only.pointer(1), only.scalar(3, "float64")) == (x.address, y.address, 1 / 8)


def test_nested_steps_share_one_allocation_and_see_the_outputs_that_are_made_for_the_call(driver, ops, zeros):
    a, b = ops.twice(zeros(40))
    parts, first, second = driver.launches
    assert (first.pointer(0), first.pointer(1)) == (parts.pointer(1), a.address)
    assert (second.pointer(0), second.pointer(1), second.scalar(2, "int32")) == (a.address, b.address, 1)
    driver.forget()
    ops.twice(zeros(40), a=a, b=b)
    assert scratch_log(driver)[-6:] == ["allocate", "memset", "launch", "launch", "launch", "free"]


def test_each_scratch_array_has_its_own_aligned_part_of_the_allocation(driver, ops, zeros):
    x, y = zeros(30), zeros(30)
    plan = ops.labels.explain(x, y=y, OP="add")
    driver.on_launch(lambda launch: driver.memory(launch.pointer(2), 30, "float32"))
    driver.forget()
    ops.labels(x, y=y, OP="add")
    (allocation,) = driver.entries("allocate")
    assert [launch.pointer(2) - allocation.address for launch in driver.launches] == [0, 256, 512]
    assert plan.scratch_bytes == allocation.size == 512 + 120


@pytest.mark.parametrize("good", [0, 1, 2])
def test_scratch_is_freed_whichever_launch_fails_and_the_error_names_the_step(driver, ops, zeros, good):
    x, y = zeros(30), zeros(30)
    driver.on_launch(lambda _: driver.launch_count() == good and driver.fail("cuLaunchKernel", ILLEGAL_ADDRESS))
    if not good:
        driver.fail("cuLaunchKernel", ILLEGAL_ADDRESS)
    driver.forget()
    with pytest.raises(
        rtcbuild.LaunchError, match=rf"labels\[OP=add, BLOCK=256\]: step {good + 1}\b.*tagged.* for sm_90"
    ):
        ops.labels(x, y=y, OP="add")
    assert scratch_log(driver) == ["allocate", *["launch"] * good, "free"]


def test_nothing_is_written_without_memory_for_the_scratch(driver, ops, zeros, refused):
    x, a, b = zeros(40), zeros(()), zeros(())
    driver.fail("cuMemAlloc", OUT_OF_MEMORY)
    with refused("twice", "bytes of scratch", error=rtcbuild.LaunchError):
        ops.twice(x, a=a, b=b)


def test_a_late_steps_refusal_comes_before_any_launch_and_names_the_callers_argument(ops, zeros, refused):
    with refused("mean()", "step 2", "'x' is 'partial'", "last()", "n < 100", "n=100"):
        ops.mean(zeros(400))
    with refused("twice(): step 1, where 'x' is 'source'", "runs mean(): step 2"):
        ops.twice(zeros(400))


def test_labels_go_by_name_by_word_and_by_expression(driver, ops, zeros):
    ops.labels(zeros(30), OP="mul")
    ops.labels(zeros(60), True, OP="add")
    assert grids(driver) == [316, 232, 164, 116, 264, 364]
    # The operation's first tune variant has a BLOCK that the step lacks, so the second runs.
    assert [launch.block[0] for launch in driver.launches[:3]] == [256, 128, 128]


def test_a_value_that_the_step_lacks_is_refused(ops, zeros, refused):
    with refused("labels()", "step 1 (tagged)", "'OP'", "add"):
        ops.labels(zeros(30), OP="sub")
    with refused("labels()", "step 2", "'N' is 'next_pow2(n)'", "'N' is 128", "16, 32, 64"):
        ops.labels(zeros(100), OP="add")


def test_an_array_goes_to_a_step_under_another_shape(driver, ops, zeros):
    x, bias = zeros((2, 3, 20)), zeros(5)
    y = ops.folded(x, 4)
    ops.folded(x, 4, bias)
    without, with_bias = driver.launches
    assert read_array(driver, y)[0].shape == (2, 3, 20)
    assert [without.pointer(position) for position in range(3)] == [x.address, 0, y.address]
    assert (without.scalar(4, "int32"), without.scalar(5, "int32"), with_bias.pointer(1)) == (24, 5, bias.address)


def test_an_output_that_the_operation_leaves_to_a_step_is_scratch(driver, ops, zeros):
    x, y = zeros((6, 20)), zeros((6, 20))
    driver.forget()
    ops.folded(x, 4, y=y)
    (allocation,) = driver.entries("allocate")
    assert (driver.last.pointer(3), allocation.size) == (allocation.address, 6 * 4 * 4)


def test_another_shape_needs_as_many_elements_in_a_row(driver, ops, zeros, refused):
    with refused("folded()", "step 1 (rows)", "'x'", "(2, 3, 6)", "(2, 20)"):
        ops.folded(zeros((2, 20)), 3)
    with refused("folded()", "'bias'", "(5,)", "(6,)"):
        ops.folded(zeros((2, 20)), 4, zeros(6))
    with refused("folded()", "'x'", "contiguous", "(40, 1)"):
        ops.folded(rtcbuild.DeviceArray((2, 40), "float32").view((2, 20), (40, 1)), 4)


def test_scalars_and_their_defaults_reach_the_steps(driver, ops, refused):
    def arrived():
        return [(one.scalar(0, "int64"), one.scalar(1, "uint64"), one.scalar(2, "float64")) for one in driver.launches]

    ops.scalars()
    assert arrived() == [(-3, 2**64 - 1, 0.5), (4, 7, -1.5)]
    driver.forget()
    ops.scalars(5, 2**63, 0.25)
    assert arrived() == [(5, 2**63, 0.25), (20, 7, 1.25)]
    with refused("scalars()", "'a' is 200", "int8"):
        ops.scalars(200)


def test_a_step_chooses_among_a_one_of(driver, ops, zeros):
    ops.through_either(zeros(8))
    ops.through_either(zeros(7))
    assert grids(driver) == [90, 80]


def test_an_operation_gives_way_to_the_next_alternative_when_a_step_declines(driver, ops, zeros):
    ops.best(zeros(8))
    ops.best(zeros(7))
    assert grids(driver) == [80, 90, 80]
    ((name, why),) = ops.best.explain(zeros(7)).passed_over
    assert name == "on_hopper"
    assert "step 2 runs hopper(): it needs 'n >= 8'" in why


def test_a_gpu_is_served_only_if_every_step_is(driver, ops, zeros, refused):
    driver.configure("8.0")
    words = ("on_hopper()", "step 2", "hopper()", "sm_90a")
    with refused(*words, error=rtcbuild.NoImageError):
        ops.on_hopper(zeros(8))
    with refused(*words, error=rtcbuild.NoImageError):
        ops.lookup("on_hopper", "8.0")
    with refused(*words, error=rtcbuild.NoImageError):
        ops.preload("on_hopper")
    ops.best(zeros(8))
    assert grids(driver) == [80]
    assert ops.lookup("on_hopper", "9.0").kernel == "portable"
    assert ops.lookup("mean", "8.0", T="float16").axes == {"T": "float16"}


def test_a_call_in_which_nothing_writes_what_is_needed_is_an_error(ops, zeros, refused):
    with refused("gaps()", "step 2 (portable) reads 'work'", "no earlier step writes"):
        ops.gaps(zeros(3))
    with refused("gaps()", "no step writes 'y'"):
        ops.gaps(zeros(2))


def test_empty_arrays_launch_nothing(driver, ops, zeros):
    assert read_array(driver, ops.gaps(zeros(0)))[0].shape == (0,)
    assert ops.gaps.explain(zeros(0)).steps == ()
    assert driver.launches == []


def test_an_operation_takes_no_launch_sizes_and_no_scratch(ops, zeros, refused):
    assert "grid" not in repr(ops.mean)
    with refused("mean()", "takes no grid"):
        ops.mean(zeros(4), grid=2)
    with refused("no argument 'partial'"):
        ops.mean(zeros(4), partial=zeros(1))


def test_a_step_needs_no_args_and_its_variables_can_be_reached(driver, ops, zeros):
    ops.undeclared(zeros(5))
    first, second, _ = driver.launches
    assert (first.scalar(2, "int32"), first.pointer(1), second.scalar(3, "float64")) == (5, second.pointer(0), 2)
    assert ops.undeclared.variable("counter").ptr == ops.count.variable("counter").ptr


def test_explain_gives_a_plan_for_each_step_and_launches_nothing(driver, ops, zeros):
    plan = ops.twice.explain(zeros(40))
    assert (plan.kernel, plan.image, plan.operation) == ("twice", None, None)
    assert [[(step.kernel, step.grid[0]) for step in mean.steps] for mean in plan.steps] == [
        [("parts_of", 10), ("last", 1)],
        [("last", 1)],
    ]
    assert plan.steps[0].steps[1].image.target == "sm_90"
    assert plan.steps[0].steps[1].steps == ()
    assert "\n    parts_of[T=float32] for sm_90" in repr(plan)
    assert driver.launches == []


def test_hooks_are_told_of_each_launch_as_it_happens(driver, ops, zeros):
    seen = []

    def hook(plan):
        seen.append((plan.operation, plan.kernel, driver.launch_count()))
        return lambda: seen.append(driver.launch_count())

    rtcbuild.add_launch_hook(hook)
    ops.twice(zeros(40))
    assert seen == [("twice", "parts_of", 0), 1, ("twice", "last", 1), 2, ("twice", "last", 2), 3]


def test_a_hook_that_raises_leaves_no_scratch_behind(driver, ops, zeros):
    x, y = zeros(40), zeros(())
    rtcbuild.add_launch_hook(lambda plan: plan.kernel == "last" and 1 / 0)
    driver.forget()
    with pytest.raises(ZeroDivisionError):
        ops.mean(x, y=y)
    assert scratch_log(driver) == ["allocate", "launch", "free"]


def test_a_first_call_can_be_captured_and_its_code_then_stays_loaded(driver, ops, zeros):
    x, y, stream = zeros(40), zeros(()), driver.stream()
    with driver.capture(stream):
        ops.mean(x, y=y, stream=stream)
    assert [launch.captured for launch in driver.launches] == [True, True]
    ops.close()
    assert driver.entries("unload") == []


def test_images_and_preload_reach_the_steps(driver, ops, zeros):
    assert {image.kernel for image in ops.images("twice")} == {"parts_of", "last"}
    ops.preload("twice")
    x = zeros(40)
    driver.forget()
    ops.twice(x)
    assert driver.entries("load") == []


def test_a_pinned_target_holds_for_the_steps(ops, zeros, refused):
    with refused("mean()", "step 3", "select() asks for sm_80", error=rtcbuild.NoImageError):
        ops.mean.select(arch="sm_80")(zeros(4))


def test_threads_keep_their_steps_apart(driver, ops, zeros):
    arrays = [(zeros(size), zeros(())) for size in (12, 24, 36, 48)]
    threads = [threading.Thread(target=lambda x=x, y=y: [ops.mean(x, y=y) for _ in range(50)]) for x, y in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    lasts = [(one.pointer(1), one.scalar(2, "int32")) for one in driver.launches if len(one.parameters) == 4]
    assert sorted(lasts) == sorted(
        [(y.address, count) for count, (_, y) in zip((3, 6, 9, 12), arrays, strict=True)] * 50
    )


def test_jit_compiles_the_steps_that_a_call_runs(driver, project, zeros):
    project.write(
        "late.yaml",
        """
        kernels:
          inner:
            source: k.cu
            entry: tagged<float>
            params: {N: [1], NAME: [a]}
            args: {x: "in float32[n]", y: "out float32[n]", work: null}
            launch: {grid: "N + (0 if NAME == 'a' else 50)", block: 32}
          broken: {source: k.cu, entry: absent, args: {}, launch: {grid: 1, block: 1}}
          outer:
            params: {N: [1], NAME: [a]}
            inputs: {x: "in float32[n]", y: "out float32[n]"}
            steps: [inner, {run: inner, with: {N: N * 2}}, {run: broken, if: n > 99}]
        """,
    )
    with rtcbuild.jit(project.root / "late.yaml") as ops:
        ops.outer(zeros(4), N=3)
        ops.outer(zeros(4), NAME="b")
    assert grids(driver) == [3, 6, 51, 52]
