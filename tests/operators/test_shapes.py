"""The shape function gives what the launcher allocates, for plain sizes and for symbolic ones."""

import itertools

import pytest

import rtcbuild
from tests.support.projects import make_project

SIZES = [
    "n + 1",
    "cdiv(n, TILE.M) * TILE.N",
    "-cdiv(n, -3)",
    "max(1, min(n, cols, 6)) + abs(n - 9)",
    "next_pow2(n)",
    "(n + 7) & ~7",
    "(n & 3) + (n & 5) + (n | 2) + (n ^ 1)",
    "(n << 2) + (n >> 1) + n ** 2 + 2 ** extra",
    "n % 4 or 9",
    "(n > 4 and cols) + (not extra) + (2 < n <= 8)",
    "n * T.size // T.acc.size + O.size",
    "1 + (T == 'narrow') + 2 * (T == float32) + 4 * (T in ['f16', 'f64']) + 8 * (T.name == 'float16')",
    "1 if TILE == 'small' else 2",
    "step * n + (step == 'two') + (step == 4) + step.value",
    "3 if LONG else 5",
    "D // 2 + (n not in [3, 9])",
    "m + present(b) + true",
    "rows + halved",
]
OUTPUTS = "\n".join(f'      y{i}: "out int8[{size}]"' for i, size in enumerate(SIZES))
SPEC = f"""
name: shapes
archs: [sm_90]
kernels:
  sized:
    source: k.cu
    dtypes: {{T: {{narrow: float16, wide: float32}}}}
    params:
      TILE: {{small: {{M: 2, N: 3}}, large: {{M: 5, N: 7}}}}
      step: {{two: 2, four: 4}}
      LONG: [false, true]
      D: [4, 6]
    let:
      LONG: n > limit
      limit: 2 * extra + 4
      O: float64 if T == float32 else T.acc
      halved: cols // 2
    args: {{}}
    inputs:
      x: in T[n, *rows, cols, D]
      b: in optional T[m]
      extra: int32 = 1
      y: out O[cols, *rows]
{OUTPUTS}
    launch: {{grid: 1, block: 1}}
  short:
    source: k.cu
    entry: sized
    args: {{}}
    inputs:
      x: in float32[n]
      y: out float32[min(n, 4)]
      eps: float32 = 1e-5
      limit: float32 = inf
      flag: bool = true
      into: out int8[...]
    launch: {{grid: 1, block: 1}}
  long:
    source: k.cu
    entry: sized
    args: {{}}
    inputs:
      x: in float32[n]
      y: out float32[n]
      eps: float64 = 1e-5
      limit: float64 = inf
      flag: bool = true
      into: out int8[...]
    launch: {{grid: 1, block: 1}}
  either:
    one_of: [short, long]
  pairs:
    source: k.cu
    entry: sized
    args: {{}}
    inputs: {{x: "in float32[n, 2]", y: "out float32[n]"}}
    launch: {{grid: 1, block: 1}}
  others:
    source: k.cu
    entry: sized
    dtypes: [float32, float64]
    params: {{D: [3, 4]}}
    args: {{}}
    inputs: {{x: "in T[n, D]", y: "out T[D]"}}
    launch: {{grid: 1, block: 1}}
  any_width:
    one_of: [pairs, others]
  effect:
    source: k.cu
    entry: sized
    args: {{}}
    inputs:
      x: in float32[n]
    launch: {{grid: 1, block: 1}}
"""


@pytest.fixture(scope="session")
def ops(torch, tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("shapes"), SPEC, {"k.cu": "__global__ void sized() {}"})
    return rtcbuild.torch.register(rtcbuild.load(project.build()))


def outline(tensors):
    return [(tuple(tensor.shape), tensor.dtype) for tensor in tensors]


def test_plain_sizes_give_what_the_launcher_allocates(torch, ops, adopt_cpu_tensors):
    adopt_cpu_tensors()
    shapes = [(0, 2, 4), (3, 2, 5, 7, 6), (5, 3, 1, 4), (8, 9, 6), (9, 2, 4)]
    options = [{"TILE": "small", "step": "two"}, {"TILE": "large", "step": "four", "extra": 0}]
    for shape, dtype, chosen, has_b in itertools.product(shapes, [torch.half, torch.float], options, [False, True]):
        real, traced = (
            ops.sized(x := torch.ones(shape, dtype=dtype, device=device), x.new_ones(3) if has_b else None, **chosen)
            for device in ("cpu", "meta")
        )
        assert outline(traced) == outline(real), (shape, dtype, chosen)


def test_symbolic_sizes_give_what_the_launcher_allocates(torch, ops, adopt_cpu_tensors):
    adopt_cpu_tensors()

    def call(x):
        return ops.sized(x, TILE="large", step="four")

    # Each new tensor takes its size from the traced expression, not from the launch.
    compiled = torch.compile(
        lambda x: [y.new_zeros(y.shape) for y in call(x)], fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for shape in [(5, 2, 3, 7, 4), (5, 3, 6, 8, 4), (11, 2, 3, 7, 6)]:
        assert outline(compiled(torch.ones(shape))) == outline(call(torch.ones(shape)))


def test_one_of_is_traced_only_where_its_members_agree(torch, ops, adopt_cpu_tensors):
    adopt_cpu_tensors()
    assert str(ops.either.default._schema).endswith(
        "(Tensor x, Tensor(a1!) into, float eps=1.0000000000000001e-05, float? limit=None, bool flag=True) -> Tensor"
    )
    for x in (torch.ones(3), torch.ones(3, device="meta")):
        assert outline([ops.either(x, x.char())]) == [((3,), torch.float)]
    with pytest.raises(rtcbuild.ArgumentError, match="outputs differ"):
        ops.either(torch.ones(5, device="meta"), x.char())


def test_one_of_is_traced_as_the_member_that_takes_the_call(torch, ops, adopt_cpu_tensors):
    adopt_cpu_tensors()
    for x in (torch.ones(7, 2), torch.ones(7, 3), torch.ones(7, 4).double()):
        assert outline([ops.any_width(x.to("meta"))]) == outline([ops.any_width(x)])


def test_kernel_that_writes_no_tensor_is_not_compiled_away(torch, ops, adopt_cpu_tensors, driver):
    adopt_cpu_tensors()
    torch.compile(lambda x: (ops.effect(x), x + 1)[1], fullgraph=True, backend="aot_eager")(torch.ones(2))
    assert len(driver.launches) == 1
