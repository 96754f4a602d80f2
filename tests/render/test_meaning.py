"""An expression means in a template what it does in the spec, and a number what it does in C++."""

import random

import pytest

from rtcbuild import SpecError
from rtcbuild.plan import plan
from tests.spec.samples import read, render, spec_text

AXES = "params: {A: 3, B: -2, F: true, L: {7: 2}, R: {r: {m: 5}}}"


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["A", "B", "F", "L", "R.m", "2", "3", "7"])
    a, b, c = (expression(rng, rng.randrange(depth)) for _ in range(3))
    operator = rng.choice(["+", "-", "*", "//", "%", "**", "**", "<", ">=", "==", "!=", "and", "or"])
    function = rng.choice(["min", "max", "cdiv"])
    others = [
        f"-{a}",
        f"({a})",
        f"(not {a})",
        f"({a} if {b} else {c})",
        f"{function}({a}, {b})",
        f"({a} in [{b}, {c}])",
    ]
    return rng.choice([f"{a} {operator} {b}"] * 6 + others)


def test_random_expressions_agree(tmp_path):
    rng, texts = random.Random(11), []
    while len(texts) < 300:
        text = expression(rng, 4)
        try:
            plan(read(tmp_path, spec_text(f"{AXES}\nlet: {{X: '{text}'}}")))
        except SpecError:  # Such as a division by zero, or a label that L lacks.
            continue
        texts.append(text)
    lets = ", ".join(f"X{n}: '{text}'" for n, text in enumerate(texts))
    template = "".join(f"{{{{ X{n} + 0 }}}} {{{{ ({text}) + 0 }}}}\n" for n, text in enumerate(texts))
    (image,) = render(tmp_path, template, f"{AXES}\nlet: {{{lets}}}")
    pairs = [line.split() for line in image.source.splitlines()]
    assert [text for text, (ours, theirs) in zip(texts, pairs, strict=True) if ours != theirs] == []


@pytest.mark.parametrize("text", ["-2**4", "2**3**2", "(-2)**4", "-(-2)**3", "2*-3**2", "--2**2", "-7//2", "-7%3"])
def test_operators_bind_as_pythons_do(tmp_path, text):
    assert render(tmp_path, f"{{{{ {text} }}}}")[0].source == f"{eval(text)}\n"


def test_a_filter_still_takes_the_sign_with_it(tmp_path):
    assert render(tmp_path, "{{ -3|abs }} {{ -3|abs ** 2 }} {{ 2 ** -3|abs }}")[0].source == "3 9 8\n"


@pytest.mark.parametrize(
    ("keys", "template"),
    [
        ("params: {K: [0x9E3779B9]}", "K"),
        ("tune: {K: [0b10011110001101110111100110111001]}", "K"),
        ("params: {K: [0o23615674671, auto]}", "K"),
        ("params: {K: {golden: 0x9E3779B9}}", "K.value"),
        ("params: {K: {golden: {m: 0x9e3779b9}}}", "K.m"),
        ("let: {K: 0x9E3779B9}", "K"),
        ("params: {A: [0x9E3779B9]}\nlet: {K: A if cc > 1 else 0}", "'' ~ K"),
        ("", "0x9E37_79B9"),
        ("", "[0x9E3779B9] | join"),
    ],
)
def test_a_number_that_is_unsigned_as_it_is_written_stays_so(tmp_path, keys, template):
    assert render(tmp_path, f"{{{{ {template} }}}}", keys)[0].source == "0x9E3779B9\n"


@pytest.mark.parametrize(
    "keys", [f"params: {{K: [{-(2**63)}]}}", f"params: {{K: {{least: {-(2**63)}}}}}", "let: {K: -2**62 * 2}"]
)
def test_the_least_int64_stays_signed(tmp_path, keys):
    assert render(tmp_path, "{{ K }}", keys)[0].source == "(-9223372036854775807 - 1)\n"


def test_other_numbers_and_labels_are_decimal(tmp_path):
    keys = "params: {K: [0x80000000], D: [2147483648], S: [0x10], W: [0xFFFFFFFFFFFFFFFF]}"
    (image,) = render(tmp_path, "{{ K + 1 }} {{ D }} {{ S }}.0f {{ W }} {{ symbol[:14] }}", keys)
    assert image.source == "2147483649 2147483648 16.0f 0xFFFFFFFFFFFFFFFF k_K_2147483648\n"
