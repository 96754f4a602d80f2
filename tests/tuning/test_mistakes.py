"""Nothing that a tuning file says is ignored without a word."""

import pytest

from rtcbuild.plan import plan
from rtcbuild.runtime.targets import Target
from rtcbuild.tuning import apply_tuning
from rtcbuild.tuning.apply import Freshness
from tests.spec.samples import read, spec_text

KEYS = "dtypes: [float32]\ntune: {BLOCK: [64, 128, 256], V: [1]}\nargs: {x: 'inout T[rows]'}"
FILE = """\
version: 1
gpus:
- name: A100
  capability: "8.0"
  results:
  - kernel: k
    axes: {T: float32}
    target: sm_80
    fingerprint: "%s"
    winners:
    - {choice: {BLOCK: 64, V: 1}, up_to: {rows: 100}}
    - {choice: {BLOCK: 128, V: 1}}
"""


def tuned(root, old="", new="", name="kernels.tuning.yaml"):
    spec = read(root, spec_text(KEYS))
    fingerprint = Freshness(spec).fingerprint("k", {"T": "float32"}, Target("sm_80"))
    (root / name).write_text((FILE % fingerprint).replace(old, new))
    return apply_tuning(spec, plan(spec), prune=True)


def test_a_right_file_prunes_and_says_nothing(tmp_path):
    result = tuned(tmp_path)
    assert (result.warnings, len(result.variants)) == ((), 2)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("BLOCK: 128", "BLOK: 128", 12, "no tune axis 'BLOK'; did you mean 'BLOCK'?"),
        ("BLOCK: 128", "BLOCK: 182", 12, "182 is not a label of 'BLOCK'"),
        ("128, V: 1", "128", 12, "no value for the axis 'V'"),
        ("rows:", "row:", 11, "no dimension 'row'; did you mean 'rows'?"),
        (", up_to: {rows: 100}", "", 12, "an earlier one takes all its calls"),
        ("T: float32", "T: flaot32", 6, "'flaot32' is not a label of 'T'"),
        ("kernel: k", "kernel: kk", 6, "no kernel 'kk'; did you mean 'k'?"),
        ('"8.0"', '"9.0"', 6, "capability 9.0 cannot run sm_80"),
    ],
)
def test_a_mistake_is_named_and_prunes_nothing(tmp_path, old, new, line, words):
    result = tuned(tmp_path, old, new)
    assert result.warnings[-1].startswith(f"kernels.tuning.yaml:{line}: ")
    assert words in result.warnings[-1]
    assert len(result.variants) == 3


def test_a_file_with_the_other_ending_is_named(tmp_path):
    assert "kernels.tuning.yml is not read" in tuned(tmp_path, name="kernels.tuning.yml").warnings[0]
