"""The C evaluator against Python's integers: each instruction, and whole expressions from a spec to a launch."""

import ast
import ctypes
import itertools
import operator
import random

import numpy as np
import pytest

import rtcbuild
from tests.native.harness import OPS
from tests.support.projects import make_project

INT64 = range(-(2**63), 2**63)
_POWERS = [2**n + step for n in (0, 1, 2, 6, 31, 32, 62, 63) for step in (-2, -1, 0, 1)] + [3037000499, 3037000500]
EDGES = sorted({sign * n for n in _POWERS for sign in (1, -1) if sign * n in INT64})


def power(a, b):
    if b < 0:
        raise ValueError("negative exponent")
    if abs(a) > 1 and b > 64:  # Python would work at it for ever.
        raise OverflowError
    return a**b


def shift_left(a, b):
    if a and b > 64:
        raise OverflowError
    return a << b


def next_pow2(a, *_):
    return next(2**n for n in itertools.count() if 2**n >= a)


def cdiv(a, b):
    quotient, rest = divmod(a, b)
    return quotient + (rest != 0)


MEANINGS = {
    "ADD": operator.add,
    "SUBTRACT": operator.sub,
    "MULTIPLY": operator.mul,
    "FLOOR_DIVIDE": operator.floordiv,
    "MODULO": operator.mod,
    "CEIL_DIVIDE": cdiv,
    "POWER": power,
    "SHIFT_LEFT": shift_left,
    "SHIFT_RIGHT": operator.rshift,
    "BIT_AND": operator.and_,
    "BIT_OR": operator.or_,
    "BIT_XOR": operator.xor,
    "MIN": min,
    "MAX": max,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "NEXT_POW2": next_pow2,
    "PICK": lambda a, b: b if a else 7,
}
FAULTS = {OverflowError: "overflows", ZeroDivisionError: "zero", ValueError: "negative"}


def fitted(number):
    if int(number) not in INT64:
        raise OverflowError
    return int(number)


def any_integer(rng):
    return rng.choice((1, -1)) * rng.getrandbits(rng.choice((2, 3, 6, rng.randint(1, 63))))


@pytest.mark.parametrize("op", MEANINGS)
def test_instruction_gives_pythons_result_or_says_why_not(core, op):
    rng, result = random.Random(op), ctypes.c_int64()
    for a, b in [*itertools.product(EDGES, EDGES), *((any_integer(rng), any_integer(rng)) for _ in range(3000))]:
        fault = core.probe_evaluate(OPS.index(op), *map(ctypes.c_int64, (a, b, 7)), ctypes.byref(result))
        try:
            expected = fitted(MEANINGS[op](a, b))
        except tuple(FAULTS) as error:
            assert FAULTS[type(error)].encode() in (fault or b""), (a, b)
        else:
            assert (fault, result.value) == (None, expected), (a, b)


FORMS = (
    *(f"(@ {sign} @)" for sign in ("+", "-", "*", "//", "%", "**", "<<", ">>", "&", "|", "^")),
    *(f"(@ {sign} @)" for sign in ("<", "<=", ">", ">=", "==", "!=", "and", "or")),
    *("(-@)", "(~@)", "(not @)", "(@ if @ else @)", "(@ and @ and @)", "(@ or @ or @)", "(@ < @ <= @)"),
    *("(@ in [1, 2])", "(@ not in [0, 3])", "cdiv(@, @)", "min(@, @)", "max(@, @, @)", "next_pow2(@)", "abs(@)"),
)


def any_expression(rng, depth, earlier):
    """Parts recur, often first inside a branch that is not taken, because the builder reuses what it has emitted."""
    if earlier and rng.random() < 0.25:
        return rng.choice(earlier)
    if depth == 0:
        return rng.choice(("a", "b", "c", "a", "b", "half", "N", "0", "1", "2", "5"))
    first, *rest = rng.choice(FORMS).split("@")
    earlier.append(first + "".join(any_expression(rng, rng.randrange(depth), earlier) + part for part in rest))
    return earlier[-1]


class Checked(ast.NodeTransformer):
    """Makes Python itself evaluate an expression, with each step held to 64 bits."""

    def generic_visit(self, node):
        node = super().generic_visit(node)
        if isinstance(node, ast.BinOp) and (name := {ast.Pow: "power", ast.LShift: "shift_left"}.get(type(node.op))):
            node = ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], [])
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call):
            return ast.Call(ast.Name("fitted", ast.Load()), [node], [])
        return node


def by_python(text, **values):
    """Return an expression's value, or None where it has none."""
    try:
        return int(eval(ast.unparse(Checked().visit(ast.parse(text))), globals(), {"N": 3, **values}))
    except tuple(FAULTS):
        return None


def has_no_fixed_fault(text):
    """A part that fails whatever the call passes fails the build instead."""
    parts = [ast.unparse(node) for node in ast.walk(ast.parse(text)) if isinstance(node, ast.BinOp | ast.Call)]
    fixed = [part for part in parts if not {"a", "b", "c", "half"} & set(compile(part, "", "eval").co_names)]
    return all(by_python(part) is not None for part in fixed)


@pytest.fixture(scope="module")
def expressions(tmp_path_factory):
    rng = random.Random(1)
    texts = [text for _ in range(300) if has_no_fixed_fault(text := any_expression(rng, 4, []))]
    spec = "archs: [sm_90]\nkernels:\n" + "".join(
        f"""
  k{number}:
    source: one.cu
    entry: one
    params: {{N: 3}}
    let: {{half: a // 2}}
    inputs: {{a: int64, b: int64, c: int64}}
    args:
      value: "int64 := {text}"
    launch: {{grid: 1, block: 1}}
"""
        for number, text in enumerate(texts)
    )
    source = 'extern "C" __global__ void one(long long value) {}'
    return texts, make_project(tmp_path_factory.mktemp("expressions"), spec, {"one.cu": source}).build()


def test_expression_reaches_the_kernel_as_python_evaluates_it(driver, expressions):
    texts, bundle = expressions
    ops, rng, arrived, refused = rtcbuild.load(bundle), random.Random(2), [], 0
    driver.on_launch(lambda launch: arrived.append(launch.scalar(0, np.int64)))
    for number, text in enumerate(texts):
        for turn in range(24):
            a, b, c = (rng.randint(-2, 4) if turn % 3 else rng.choice(EDGES) for _ in range(3))
            try:
                ops[f"k{number}"](a=a, b=b, c=c)
                value = arrived.pop()
            except rtcbuild.ArgumentError:
                value, refused = None, refused + 1
            assert value == by_python(text, a=a, b=b, c=c, half=a // 2), (text, a, b, c)
    assert 0.05 < refused / (24 * len(texts)) < 0.5
