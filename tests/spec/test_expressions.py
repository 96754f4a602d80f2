"""Expressions give Python's answers in 64 bits, and nothing else is allowed in them."""

import ast
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtcbuild.runtime.errors import SpecError
from rtcbuild.spec.expressions import evaluate, parse
from rtcbuild.spec.model import Location
from tests.spec.samples import refusal

AT = Location("kernels.yaml", 7)


def value_of(text):
    return evaluate(parse(text, AT).tree, {}, AT)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[-7 // 2, -7 % 3, -(2**62) * 2]", [-4, 2, -(2**63)]),
        ("[cdiv(7, 2), cdiv(8, 2), cdiv(0, 2), cdiv(-7, 2)]", [4, 4, 0, -3]),
        ("[next_pow2(0), next_pow2(1), next_pow2(5), next_pow2(64)]", [1, 1, 8, 64]),
        ("[min(3, 1, 2), max(3, 1), abs(-4)]", [1, 3, 4]),
        ("[1 < 2 <= 2, 3 > 2 > 2, 2 in [1, 2], 2 not in (1, 2)]", [True, False, True, False]),
        ("[false and 1 // 0, true or 1 // 0, 1 if true else 1 // 0]", [False, True, 1]),
        ("[(-1) ** 10**10, (-1) ** (10**10 + 1), 0 << 10**10, -5 >> 10**10]", [1, -1, 0, -1]),
        ("[float16.size, bfloat16.acc.name, int8.acc.name, float64.acc.name]", [2, "float32", "int32", "float64"]),
    ],
)
def test_values(text, expected):
    assert [value_of(ast.unparse(item)) for item in ast.parse(text, mode="eval").body.elts] == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n / 2", "write '//'"),
        ("a && b", "write 'and'"),
        ("a || b", "write 'or'"),
        ("!a", "write 'not'"),
        ("a ? b : c", "a if c else b"),
        ("a = 1", "write '=='"),
        ("{{ a }} *", "leave out the braces"),
        ("sizeof(T)", "T.size"),
        ("cdvi(1, 2)", "did you mean 'cdiv'?"),
        ("cdiv(1)", "takes 2 arguments, not 1"),
        ("stride(true, 0)", "must be an array's name"),
        ("x.shape[0]", "name the dimension"),
        ("1 // 0", "division by zero"),
        ("cdiv(1, 0)", "division by zero"),
        ("2**63", "overflows"),
        ("2**62 * 2 - 1", "overflows"),
        ("9223372036854775808", "does not fit"),
        ("2**-1", "cannot be negative"),
        ("1.5 // 1", "an integer is needed"),
        ("'a' * 3", "an integer is needed"),
        ("1 == '1'", "cannot compare text with a number"),
        ("__import__('os')", "unknown function"),
        ("float16.__class__", "no attribute"),
        ("(lambda: 1)()", "are allowed"),
        ("f'{1}'", "are allowed"),
        ("(a := 1)", "are allowed"),
        ("-" * 100 + "1", "64 levels"),
        ("(" * 1000 + "1" + ")" * 1000, "cannot read"),
        ("1+" * 3000 + "1", "the limit is 4,000"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(text, words):
    message = refusal(value_of, text)
    assert message.startswith("kernels.yaml:7: ")
    assert words in message


def checked(number):
    if not -(2**63) <= number < 2**63:
        raise OverflowError
    return number


# An expression as we spell it, and as Python with a check on every result.
NUMBERS = st.one_of(st.integers(0, 9), st.sampled_from([2**31, 2**32 + 1, 2**62, 2**63 - 1])).map(str)
FORMS = [
    *(f"({{}} {op} {{}})" for op in ("+", "-", "*", "//", "%", "&", "|", "^", "<", ">=", "==", "and", "or")),
    *(
        "(-{})",
        "(~(+{}))",
        "(not {})",
        "({} if {} else {})",
        "({} < {} <= {})",
        "cdiv({}, {})",
        "min({}, {})",
        "abs({})",
    ),
    *(f"({{}} {op} ({{}} & 127))" for op in ("**", "<<", ">>")),
]
PAIRS = st.recursive(
    NUMBERS.map(lambda number: (number, number)),
    lambda inner: st.builds(
        lambda form, *parts: (form.format(*(p[0] for p in parts)), f"checked({form.format(*(p[1] for p in parts))})"),
        *(st.sampled_from(FORMS), inner, inner, inner),
    ),
    max_leaves=12,
)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(PAIRS)
def test_evaluation_agrees_with_pythons_integers(pair):
    ours, python = pair
    try:
        expected = eval(python, {"checked": checked, "cdiv": lambda a, b: math.ceil(Fraction(a, b))})
    except (OverflowError, ZeroDivisionError):
        with pytest.raises(SpecError, match="overflows|division by zero"):
            value_of(ours)
    else:
        assert value_of(ours) == expected
