"""Which variant, image and member of a `one_of` a call runs, and how `explain` accounts for it."""

from fractions import Fraction

import pytest

from rtcbuild import ArgumentError, LaunchError, NoImageError

SOURCE = """
template <int...> __global__ void k(const float* x, float* y) {}
"""
SPEC = """
archs: [sm_90]
x-kernel: &kernel
  source: k.cu
  entry: k<>
  args:
    x: in float32[n]
    y: out float32[n]
  launch: {grid: n, block: 32}
kernels:
  vector:
    <<: *kernel
    entry: k<{{ VEC }}, {{ BLOCK }}>
    archs: [sm_80, sm_90]
    tune: {VEC: [4, 2], BLOCK: [64, 128]}
    exclude: [{VEC: 4, BLOCK: 64, arch: sm_80}]
    when: [n % VEC == 0, "aligned(x, 4 * VEC) and aligned(y, 4 * VEC)", n <= 100 * BLOCK]
    launch: {grid: n // VEC, block: BLOCK}
  staged:
    <<: *kernel
    entry: k<{{ STAGES }}>
    archs: [sm_86, sm_90]
    tune: {STAGES: [4, 2]}
    launch: {grid: 1, block: 32, shared: STAGES * n * 1024}
  by_keyword:
    <<: *kernel
    entry: k<{{ op }}, {{ FLAG | int }}>
    params: {op: {add: 1, mul: 2}, FLAG: [false, true], ONLY: 3}
  by_size:
    <<: *kernel
    entry: k<{{ n }}>
    params: {n: [4, 8]}
  by_let:
    <<: *kernel
    entry: k<{{ WIDTH }}>
    params: {WIDTH: [4, 8]}
    let: {WIDTH: "max(4, next_pow2(n))"}
  sparse:
    <<: *kernel
    entry: k<{{ A }}, {{ B }}>
    params: {A: [1, 2], B: [1, 2]}
    where: A <= B
  many:
    <<: *kernel
    tune: {A: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13], B: [1, 2]}
    when: n % A == 0
  usual:
    <<: *kernel
    archs: [sm_80, sm_86, compute_80]
  layered:
    <<: *kernel
    archs: [compute_80, compute_90, sm_90, sm_90a]
  hopper:
    <<: *kernel
    entry: k<90>
    archs: [sm_90a, compute_90a]
    when: n % 8 == 0
    launch: {grid: 1, block: 32, shared: n * 1024}
  either:
    one_of: [hopper, usual]
"""


@pytest.mark.parametrize(
    ("view", "axes"),
    [
        (slice(0, 8), {"VEC": 4, "BLOCK": 64}),
        (slice(0, 6404), {"VEC": 4, "BLOCK": 128}),
        (slice(0, 6), {"VEC": 2, "BLOCK": 64}),
        (slice(2, 10), {"VEC": 2, "BLOCK": 64}),
        (slice(0, 6402), {"VEC": 2, "BLOCK": 128}),
    ],
)
def test_first_variant_that_passes_when_runs(ops, driver, zeros, view, axes):
    ops.vector(zeros(8))  # An earlier choice must not stick.
    x = zeros(7000)[view]
    ops.vector(x)
    assert driver.last.ran(ops.lookup("vector", (9, 0), **axes))
    assert (driver.last.grid[0], driver.last.block[0]) == (len(x.host) // axes["VEC"], axes["BLOCK"])


def test_given_output_counts_in_when(ops, zeros):
    assert ops.vector.explain(zeros(8), y=zeros(10)[2:]).axes["VEC"] == 2


def test_call_that_every_variant_declines_quotes_the_condition(ops, zeros, refused):
    with refused("vector", "n % VEC == 0", "n=7"):
        ops.vector(zeros(7))


def test_of_many_reasons_the_first_and_the_last_are_told_once_each(ops, zeros, refused):
    with refused("no variant takes") as caught:
        ops.many(zeros(1))
    told = [line.partition(":")[0].strip() for line in str(caught.value).splitlines()[1:]]
    lines = [f"many[A={a}, B=1] for sm_90 and 1 more" for a in range(2, 14)]
    assert told == [*lines[:5], "...", *lines[-5:]]


def test_label_is_any_equal_number_and_a_near_one_is_shown_whole(ops, zeros, refused):
    assert ops.vector.explain(zeros(8), VEC=Fraction(2)).axes["VEC"] == 2
    with refused("'VEC' is 2.0000000000000004, and"):
        ops.vector(zeros(8), VEC=2.0000000000000004)


def test_variant_without_an_image_for_the_device_is_passed_over(ops, driver, zeros):
    driver.configure("8.0")
    assert ops.vector.explain(zeros(8)).axes == {"VEC": 4, "BLOCK": 128}


@pytest.mark.parametrize(("device", "stages"), [("9.0", 4), ("8.6", 2)])
def test_variant_that_does_not_fit_the_device_is_passed_over(ops, driver, zeros, refused, device, stages):
    driver.configure(device)
    ops.staged(zeros(40))
    assert driver.last.shared == stages * 40 * 1024
    with refused("staged", "shared", error=LaunchError):
        ops.staged(zeros(400))


def test_pinned_variant_runs_but_still_has_to_pass(ops, driver, zeros, refused):
    ops.vector.select(VEC=2)(zeros(8))
    ops.vector(zeros(8), BLOCK=128)
    ops.vector.select(VEC=2).select(BLOCK=128)(zeros(8))
    ops.vector(zeros(8))
    assert [(launch.grid[0], launch.block[0]) for launch in driver.launches] == [(4, 64), (2, 128), (4, 128), (2, 64)]
    with refused("n % VEC == 0"):
        ops.vector.select(VEC=4)(zeros(6))


def test_select_refuses_what_the_kernel_does_not_have(ops):
    with pytest.raises(ArgumentError, match="VECK.*VEC"):
        ops.vector.select(VECK=2)
    with pytest.raises(ArgumentError, match="3.*4, 2"):
        ops.vector.select(VEC=3)


def test_params_are_chosen_by_keyword(ops, driver, zeros, refused):
    for op, flag in [("add", False), ("mul", False), ("mul", True), ("add", False)]:
        ops.by_keyword(zeros(1), op=op, FLAG=flag)
        assert driver.last.ran(ops.lookup("by_keyword", (9, 0), op=op, FLAG=flag))
    assert len({launch.symbol for launch in driver.launches}) == 3
    with refused("op", "add", "mul"):
        ops.by_keyword(zeros(1), FLAG=True)
    for unknown in ("sub", 1, ["add"]):
        with refused("op", "add", "mul"):
            ops.by_keyword(zeros(1), op=unknown, FLAG=True)


def test_params_are_chosen_by_a_dimension(ops, driver, zeros, refused):
    ops.by_size(zeros(8))
    assert driver.last.ran(ops.lookup("by_size", (9, 0), n=8))
    with refused("by_size", 5, "4, 8"):
        ops.by_size(zeros(5))
    with refused(4, 8):
        ops.by_size.select(n=4)(zeros(8))


def test_params_are_chosen_by_a_let(ops, zeros, refused):
    assert [ops.by_let.explain(zeros(n)).axes["WIDTH"] for n in (1, 4, 5, 8)] == [4, 4, 8, 8]
    with refused("WIDTH", 16):
        ops.by_let(zeros(9))


def test_variant_that_the_build_left_out_has_no_image(ops, zeros, refused):
    with refused("A=2", "B=1", error=NoImageError):
        ops.sparse(zeros(1), A=2, B=1)


@pytest.mark.parametrize(
    ("kernel", "device", "target"),
    [
        ("usual", "8.0", "sm_80"),
        ("usual", "8.9", "sm_86"),
        ("usual", "8.7", "compute_80"),
        ("usual", "12.0", "compute_80"),
        ("layered", "9.0", "sm_90a"),
        ("layered", "8.6", "compute_80"),
        ("layered", "10.0", "compute_90"),
    ],
)
def test_launch_and_lookup_take_the_closest_image(ops, driver, zeros, kernel, device, target):
    driver.configure(device)
    ops[kernel](zeros(8))
    image = ops.lookup(kernel, device)
    assert image.target == target
    assert driver.last.ran(image)
    assert driver.kinds("load", "refuse") == ["load"]


def test_image_that_the_driver_refuses_gives_way_to_the_next(ops, driver, zeros):
    driver.configure("8.9")
    driver.refuse("sm_86")
    ops.usual(zeros(8))
    ops.usual(zeros(8))
    assert [launch.target for launch in driver.launches] == ["sm_80", "sm_80"]
    assert driver.kinds("load", "refuse") == ["refuse", "load"]


def test_when_the_driver_refuses_every_image_its_reason_is_given(ops, driver, zeros, refused):
    driver.refuse("sm_90")
    with refused("sm_90", "NO_BINARY_FOR_GPU", error=NoImageError):
        ops.by_size(zeros(8))


def test_no_image_names_the_device_each_image_and_the_target_to_add(ops, driver, zeros, refused):
    driver.configure("12.0")
    with refused("hopper", "Stand-in G120", "sm_90a", "compute_90a", "sm_120", error=NoImageError):
        ops.hopper(zeros(8))
    assert driver.kinds("load", "refuse", "allocate") == []


def test_ptx_newer_than_the_driver_gives_both_versions(ops, driver, zeros, refused):
    driver.configure("9.0", version=(12, 0))
    needed = "{}.{}".format(*ops.lookup("usual", (9, 0)).min_driver)
    with refused("compute_80", "12.0", needed, "sm_90", error=NoImageError):
        ops.usual(zeros(8))


def test_select_pins_a_target(ops, driver, zeros, refused):
    ops.layered.select(arch="compute_80")(zeros(8))
    ops.layered(zeros(8))
    assert [launch.target for launch in driver.launches] == ["compute_80", "sm_90"]
    with refused("sm_80", error=NoImageError):
        ops.usual.select(arch="sm_80")(zeros(8))


@pytest.mark.parametrize(
    ("device", "size", "member", "reason"),
    [
        ("9.0", 8, "hopper", None),
        ("9.0", 7, "usual", "n % 8"),
        ("9.0", 800, "usual", "shared"),
        ("8.6", 8, "usual", ""),
    ],
)
def test_one_of_runs_its_first_member_that_can(ops, driver, zeros, device, size, member, reason):
    driver.configure(device)
    x = zeros(size)
    y = ops.either(x)
    assert driver.last.ran(ops.lookup(member, device))
    assert (driver.last.pointer(0), driver.last.pointer(1)) == (x.address, y.address)
    plan = ops.either.explain(x)
    assert plan.image.kernel == member
    assert ["hopper" in name and reason in why for name, why in plan.passed_over] == [True] * (member != "hopper")


def test_one_of_checks_arguments(ops, zeros, refused):
    with refused("either", "'x'", "int8"):
        ops.either(zeros(8, "int8"))


def test_one_of_without_an_image_reports_every_member(ops, driver, zeros, refused):
    driver.configure("7.5")
    with refused("hopper", "usual", "sm_75", error=NoImageError):
        ops.either(zeros(8))


def test_lookup_of_one_of_gives_the_first_member_with_an_image(ops):
    assert [ops.lookup("either", device).kernel for device in ("9.0", "8.0")] == ["hopper", "usual"]


def test_explain_says_what_would_run_and_runs_nothing(ops, driver, zeros):
    x = zeros(6)
    plan = ops.vector.explain(x)
    assert driver.kinds("launch", "allocate", "memset") == []
    ops.vector(x)
    launch = driver.last
    assert launch.ran(plan.image)
    assert (plan.kernel, plan.axes) == ("vector", {"VEC": 2, "BLOCK": 64})
    assert (plan.grid, plan.block, plan.shared) == (launch.grid, launch.block, launch.shared)
    assert (plan.active_blocks, plan.occupancy) == (32 * 10, 1.0)
    assert [name for name, _ in plan.passed_over] == [f"vector[VEC=4, BLOCK={n}] for sm_90" for n in (64, 128)]
    assert all("n % VEC == 0" in reason and "n=6" in reason for _, reason in plan.passed_over)
    assert "n % VEC == 0" in str(plan)


def test_explain_counts_dynamic_shared_memory_in_the_occupancy(ops, driver, zeros):
    plan = ops.staged.explain(zeros(25))
    assert (plan.shared, plan.active_blocks, plan.occupancy) == (100 * 1024, 2 * 10, 2 * 32 / 2048)
