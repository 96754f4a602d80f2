"""`rtcbuild diff` finds each kind of change, and `--fail-on` fails for the worse ones only."""

import json
from html import escape

import pytest
from markdown_it import MarkdownIt

from rtcbuild.runtime.records import AxisRecord
from tests.bundles.samples import kernel, one_of, run, write

GATES = ("registers", "spills", "stack", "shared", "occupancy", "signatures", "kernels", "gpus")
HALF = [AxisRecord("T", "dtype", ["float16"], ["float16"])]
BOTH = [AxisRecord("T", "dtype", ["float16", "float32"], ["float16", "float32"])]


def k(axes=HALF, targets=("sm_80",), **fields):
    return kernel("k", axes, targets, **fields)


@pytest.fixture
def diff(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda old, new, *flags: run(capsys, "diff", write("old", *old), write("new", *new), *flags)


def test_equal_bundles_have_no_changes(diff):
    assert diff([k()], [k()], "--fail-on", "any") == (0, "old -> new: no changes\n", "")


@pytest.mark.parametrize(
    ("gate", "better", "worse", "change"),
    [
        ("registers", [k()], [k(registers=40)], ("k[T=float16]", "sm_80", 32, 40)),
        ("spills", [k()], [k(spill_bytes=8)], ("k[T=float16]", "sm_80", 0, 8)),
        (
            "spills",
            [k(spill_bytes=8)],
            [k(HALF, ["sm_80", "sm_86"], spill_bytes=8)],
            ("k[T=float16]", "sm_86", None, 8),
        ),
        ("stack", [k()], [k(stack_bytes=16)], ("k[T=float16]", "sm_80", 0, 16)),
        ("shared", [k()], [k(shared_bytes=64)], ("k[T=float16]", "sm_80", 0, 64)),
        ("occupancy", [k()], [k(occupancy=0.5)], ("k[T=float16]", "sm_80", 1.0, 0.5)),
        ("kernels", [k(), kernel("n", (), ["sm_80"])], [k()], ("n", None, "n(x, *, y=None)", None)),
        ("kernels", [k(BOTH)], [k()], ("k[T=float32]", None, "present", None)),
        (
            "gpus",
            [k(targets=["sm_80", "sm_90"])],
            [k()],
            ("k", "9.0 (H100, H200)", "cubin, driver 12.0+", "not served"),
        ),
        (
            "gpus",
            [k(targets=["sm_90", "compute_80"])],
            [k(targets=["compute_80"])],
            ("k", "9.0 (H100, H200)", "cubin, driver 12.0+", "ptx, driver 12.0+"),
        ),
        (
            "gpus",
            [k(targets=["sm_90"])],
            [k(targets=["sm_90"], min_driver=(13, 0))],
            ("k", "9.0 (H100, H200)", "cubin, driver 12.0+", "cubin, driver 13.0+"),
        ),
    ],
)
def test_a_change_for_the_worse_fails_its_own_gate_alone_and_its_reverse_passes(diff, gate, better, worse, change):
    status, out, err = diff(better, worse, "--json", "--fail-on", ",".join(GATES))
    found = json.loads(out)
    failing = [(c["kind"], c["subject"], c["target"], c["old"], c["new"]) for c in found["changes"] if c["fails"]]
    assert (status, found["failed"], failing) == (1, True, [(gate, *change)])
    assert err == f"error: --fail-on caught changes in {gate} (1)\n"
    assert diff(better, worse)[0] == 0
    assert diff(worse, better, "--fail-on", ",".join(GATES))[0] == 0
    assert diff(worse, better, "--fail-on", "any")[0] == 1


def test_a_changed_signature_is_shown_and_fails(diff):
    status, out, _ = diff([k()], [k(call={"signature": "k(x, alpha)"})], "--fail-on", "signatures")
    assert status == 1
    assert "k   k(x, *, y=None)  k(x, alpha)  FAILS" in out


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        *(("registers:8", 0), ("registers:7", 1), ("registers:25%", 0), ("registers:24%", 1)),
        *(("occupancy:0.25", 0), ("occupancy:0.2", 1), ("size", 1), ("size:900", 1), ("size:1100", 0)),
    ],
)
def test_an_allowance_lets_a_small_change_pass(diff, gate, status):
    assert diff([k()], [k(registers=40, occupancy=0.75, code_bytes=1040)], "--fail-on", gate)[0] == status


@pytest.mark.parametrize(
    ("new", "kind"), [(k(code=b"other"), "code"), (k(program="other"), "code"), (k(doc="other"), "metadata")]
)
def test_a_change_that_moves_no_figure_is_still_shown(diff, new, kind):
    assert {change["kind"] for change in json.loads(diff([k()], [new], "--json")[1])["changes"]} - {"size"} == {kind}


def test_a_gpu_lost_along_with_a_rename_or_to_a_new_kernel_fails(diff):
    both = k(targets=["sm_80", "sm_90"])
    for new in ([kernel("n", HALF, ["sm_80"])], [both, kernel("n", HALF, ["sm_80"])]):
        status, out, _ = diff([both], new, "--fail-on", "gpus")
        assert status == 1
        assert "the bundle  9.0 (H100, H200)" in out
        assert diff(new, [both], "--fail-on", "gpus")[0] == 0


def test_a_member_of_one_of_may_lose_a_gpu_that_another_member_serves(diff):
    rest = [kernel("fast", HALF, ["sm_90a"]), one_of("gemm", "fast", "k")]
    assert diff([k(targets=["sm_80", "sm_90"]), *rest], [k(), *rest], "--fail-on", "gpus")[0] == 0


@pytest.mark.parametrize(
    "label",
    ["a|b", "`x` ``y``", "<img src=x>", "[a](b)", "*a* _b_ ~~c~~", "@someone #1", "&amp;", "\\", "www.a.example"],
)
def test_markdown_shows_a_label_as_text_in_its_own_cell(diff, label):
    axes = [AxisRecord("op", "param", [label])]
    old, new = k(axes), k(axes, registers=40, call={"signature": label})
    page = MarkdownIt().enable(["table", "strikethrough"]).render(diff([old], [new], "--format", "markdown")[1])
    assert f"<td><code>k[op={escape(label)}]</code></td>\n<td>sm_80</td>" in page
    assert f"<td><code>{escape(label)}</code></td>\n<td>worse</td>" in page


def test_markdown_stays_short_enough_for_a_comment_and_puts_failures_first(diff):
    axes = [AxisRecord("N", "tune", range(500))]
    record, images = k(axes, registers=31)
    images[-1].registers = 99
    out = diff([k(axes)], [(record, images)], "--format", "markdown", "--fail-on", "registers")[1]
    assert "| --- |\n| ` k[N=499] ` | sm_80 | 32 | 99 | +67 | FAILS |" in out
    assert "And 470 more." in out
    assert len(out) < 4000
