"""Launch-time expressions give what Python gives, or an error where 64 bits cannot."""

import ast
import itertools

import pytest

from rtcbuild import ArgumentError

EXPRESSIONS = [
    *(f"a {operator} b" for operator in ("+", "-", "*", "//", "%", "<", "<=", ">", ">=", "==", "!=", "&", "|", "^")),
    "-a",
    "not a",
    "cdiv(a, b)",
    "min(a, b, 3) + max(a % 9, b % 5)",
    "a % 7 << b % 64",
    "a >> b % 70",
    "(a % 9) ** (b % 30)",
    "next_pow2(max(a, 1))",
    "0 <= a < b",
    "a // b if b else 7",
    "b != 0 and a % b == 0",
    "b == 0 or a // b > 1",
    "(a or b) // 2 + (a and b) // 2",
    "a in (1, 2, 7)",
    "a * a * 0",
]
VALUES = [0, 1, -1, 2, 7, -7, 63, 2**31, 2**32 + 1, 2**62 + 1, 2**63 - 1, -(2**63)]
FUNCTIONS = {"cdiv": lambda a, b: -(-a // b), "next_pow2": lambda a: 1 << (a - 1).bit_length()}

SOURCE = "__global__ void take(long long value) {}"
SPEC = """
archs: [sm_90]
x-take: &take {source: k.cu, entry: take, launch: {grid: 1, block: 1}}
kernels:
  mixed:
    <<: *take
    dtypes: [float16, float64]
    params:
      TILE: {small: {M: 3}, large: {M: 5}}
    let:
      total: per_block * sm_count
      per_block: VEC * n + TILE.M + (100 if TILE == "large" else 0)
      VEC: 16 // T.size
    inputs:
      x: in T[n]
    args: {value: int64 := total + cc}
  picky:
    <<: *take
    require: [n % k == 0, k <= 4]
    inputs:
      x: in float32[n]
      k: int32
    args: {value: int64 := k}
""" + "".join(
    f"  e{index}: {{<<: *take, inputs: {{a: int64, b: int64}}, args: {{value: 'int64 := {text}'}}}}\n"
    for index, text in enumerate(EXPRESSIONS)
)


def fitting(value):
    if not -(2**63) <= value < 2**63:
        raise OverflowError
    return value


class CheckEachStep(ast.NodeTransformer):
    def generic_visit(self, node):
        node = super().generic_visit(node)
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call):
            return ast.Call(ast.Name("fitting", ast.Load()), [node], [])
        return node


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_expression_agrees_with_python(ops, driver, text):
    kernel, seen = ops[f"e{EXPRESSIONS.index(text)}"], []
    in_python = compile(ast.unparse(CheckEachStep().visit(ast.parse(text))), text, "eval")
    driver.on_launch(lambda launch: seen.append(launch.scalar(0, "i8")))
    for a, b in itertools.product(VALUES, VALUES):
        try:
            expected = eval(in_python, {"a": a, "b": b, "fitting": fitting, **FUNCTIONS})
        except ArithmeticError as error:
            with pytest.raises(ArgumentError, match="zero" if isinstance(error, ZeroDivisionError) else "overflow"):
                kernel(a, b)
        else:
            kernel(a, b)
            assert seen.pop() == expected, (a, b)
    assert seen == []


def test_lets_join_axes_dimensions_and_the_device(ops, driver, zeros):
    driver.set_attribute("sm_count", 7)
    ops.mixed(zeros(10, "float16"), TILE="small")
    ops.mixed(zeros(10, "float64"), TILE="large")
    assert [launch.scalar(0, "i8") for launch in driver.launches] == [(80 + 3) * 7 + 90, (20 + 105) * 7 + 90]


def test_failed_requirement_is_quoted_with_its_values(ops, driver, zeros, refused):
    ops.picky(zeros(10), 2)
    assert len(driver.launches) == 1
    with refused("picky", "n % k == 0", "n=10", "k=3"):
        ops.picky(zeros(10), 3)
    with refused("k <= 4", "k=5"):
        ops.picky(zeros(10), 5)
    with refused("n % k", "zero"):
        ops.picky(zeros(10), 0)
