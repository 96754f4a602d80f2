"""A wrong spec is refused with its file, its line, and what to do."""

import pytest

from rtcbuild.spec import read_spec
from tests.spec.samples import HEAD, read, read_kernel, refusal

ARRAY = "args:\n  x: in float32[n]\n"

# A kernel's keys, whose last line is the wrong one, and what the message must say.
KERNELS = [
    ("dtype: [float16]", "unknown key 'dtype'; did you mean 'dtypes'?"),
    ("Launch: {}", "did you mean 'launch'?"),
    ("launch:\n  block: 1\n  gird: 1", "did you mean 'grid'?"),
    ("budget:\n  regs: 1", "did you mean 'registers'?"),
    ("grid: 4", "belongs under 'launch'"),
    ("registers: 4", "belongs under 'budget'"),
    ("cuda: 12", "belongs at the top level"),
    ("budget: {bundle_bytes: 1}", "belongs in the top-level 'budget'"),
    ("doc: a\ndoc: b", "duplicate key 'doc'; it is already on line 5"),
    ("args:\n  n: int32\n  n: int64", "duplicate key 'n'; it is already on line 6"),
    # What YAML cannot parse, or would misread.
    ("args: {x: in T[n]}", 'in quotes, as in {x: "in T[n]"}'),
    ("entry: {{ symbol }}", 'in quotes, as in entry: "{{ symbol }}"'),
    ("entry: {{ symbol }}_a", 'in quotes, as in entry: "{{ symbol }}"'),
    ("options: [-DX={{ cc }}]", "has Jinja in it in quotes"),
    ("doc: a: b", "has ': ' in it in quotes"),
    ("params: {op: {sel: a > b ? a : b}}", "in quotes"),
    ("params: {op: {load: *a}}", "if this is text, put it in quotes"),
    ("doc: !a b", "starts with '!' in quotes"),
    ("doc: !!python/object/apply:os.getcwd []", "as a tag"),
    ("prelude: #include <cmath>", "starts with '#'"),
    ('source: "cuda\\kernel.cu"', "use single quotes"),
    ("launch: {grid: [1, 2}", "check the brackets opened on line 5"),
    ("launch: {grid: cdiv(1, 2}", "is never closed"),
    ("launch: {grid:1}", "put a space after the ':'"),
    ("launch:\n  grid: 1, 2", "a YAML list"),
    ("doc: \x07", "U+0007"),
    ("tune: {<<: 3}", "'<<' merges mappings"),
    (ARRAY + "independent: n", "names a starred group that an array starts with"),
    ('args: {x: "in float32[*rows, n]"}\nindependent: row', "did you mean 'rows'?"),
    # Axes.
    ("dtypes: [flaot16]", "did you mean 'float16'?"),
    ("dtypes: [__half]", "did you mean 'half'?"),
    ("dtypes: float16, float32", "write a list as [float16, float32]"),
    ("dtypes: [float16 float32]", "write a list as [float16, float32]"),
    ("dtypes: [f16, half]", "'float16' twice"),
    ("dtypes: {f16: float16, f32: float32}", "write {T: {f16: ...}}"),
    ("tune:\n  B: 64, 128", "write a list as [64, 128]"),
    ("tune:\n  B: (64, 128)", "write a list as [64, 128]"),
    ("tune:\n  B: [64 128]", "write a list as [64, 128]"),
    ("tune:\n  B: []", "has no values"),
    ("tune:\n  B: [[1, 2]]", "label them"),
    ("tune:\n  B: [18446744073709551616]", "does not fit in 64 bits"),
    ("tune:\n  B: [.inf]", "INFINITY"),
    ("tune:\n  B:\n    a: {M: 1}\n    b: {N: 1}", "needs the same members"),
    ("tune:\n  B: {a: {label: 1}}", "cannot be called 'label'"),
    ("tune: [1, 2]", "must be a mapping"),
    ("params: {B: 1}\ntune: {B: 2}", "already an axis on line 5"),
    ("tune: {BLOCK: 1}\nexclude: {BLOK: 1}", "did you mean 'BLOCK'?"),
    ("tune: {B: [128]}\nexclude: {B: 129}", "is not a label of 'B'"),
    ("exclude: [{}]", "would leave out every variant"),
    # Names.
    ("tune: {lambda: 1}", "call it 'lambda_'"),
    ("tune: {a-b: 1}", "ASCII letters, digits and underscores"),
    ("let: {float32: 1}", "it is a dtype"),
    ("let: {A: A + 1}", "'A' depends on itself"),
    ("args:\n  x: in float32[rows]\nwhen: row > 1", "unknown name 'row'; did you mean 'rows'?"),
    (ARRAY + "when: x > 1", "'x' is an array"),
    (ARRAY + "when: aligned(n, 16)", "aligned() needs an array"),
    (ARRAY + "let: {m: n + 1}\nwhere: m > 1", "use 'when'"),
    ("where: sm_count > 1", "use 'when'"),
    ("where: cc >= 8.6", "write 86 for 8.6"),
    ("where: cc in [9, 10]", "write 90 for 9"),
    ("where: arch == hopper", "is not a target"),
    ('where: arch == "8.0+PTX"', "is not one target"),
    ('params: {op: {add: a + b}}\nwhere: true or op == "ad"', "did you mean 'add'?"),
    ("params: {mode: [fast, slow]}\nwhen: mode in [fast, slw]", "did you mean 'slow'?"),
    ('dtypes: float16\nwhere: T != "flaot32"', "did you mean 'float32'?"),
    ("dtypes: float16\nlet: {A: T.sizeof}", "did you mean 'size'?"),
    ("tune: {TILE: {a: {M: 1}}}\nlet: {A: TILE.K}", "no attribute 'K'"),
    ("let: {m: max_active_blocks}\nlaunch: {block: m}", "cannot use it"),
    # Arguments.
    ("args:\n  x:", "has no type"),
    ("args:\n  x: float32[n]", "one of in, out, inout or scratch"),
    ("args:\n  x: in out float32[n]", "one of in, out, inout or scratch"),
    ("args:\n  x: const float*", "write one like 'in T[n]'"),
    ("args:\n  x: in optinal float32[n]", "did you mean 'optional'?"),
    ("args:\n  x: in zeroed float32[n]", "'zeroed' does not apply to 'in' arrays"),
    ("args:\n  x: scratch float32[...]", "needs sizes"),
    ("args:\n  x: in float32[..., n]", "write [*rows, cols]"),
    ("args:\n  x: in float32[*a, *b]", "two starred names"),
    ("args:\n  x: in float32[*2]", "must be followed by a name"),
    ("args:\n  x: in float32[n + 1]", "unknown name 'n'"),
    ("args:\n  x: in float32[n] align 16", "mapping form"),
    ("args:\n  x: in float32[n] := 1", "cannot be computed"),
    ("args:\n  x: long long", "is not a dtype"),
    ("tune: {B: 1}\nargs:\n  x: B", "is not a dtype"),
    ("args:\n  x: int32 = n", "':=' computes a value"),
    ("args:\n  x: {align: 16}", "needs a 'type'"),
    ("args:\n  x: {type: int32, align: 16}", "'align' applies to arrays"),
    ("args:\n  x: layout", "layout := x"),
    (ARRAY + "  l: layout := y", "'y' is not an array"),
    (ARRAY + '  y: {type: "out float32[n]", alias: y}', "not another array"),
    (ARRAY + "  y: in float32[x]", "is not a size"),
    (ARRAY + "  y: out float32 if n else float64[n]", "a dtype is decided by the build"),
    (ARRAY + "  p: {struct: {a.x: int32}}", "already an argument on line 6"),
    (ARRAY + "  p: {struct: {a->b: int32}}", "is not a struct member"),
    (ARRAY + "  p: {struct: {a: {name: b, struct: {c: nope}}}}", "unknown key 'name'"),
    (ARRAY + "  m: {tensormap: x}", "either 'box'"),
    (ARRAY + "  m: {tensormap: x, im2col: {lower: 0}}", "needs a value for 'upper'"),
    ("inputs:\n  p: struct", "move 'p' to 'args'"),
    (ARRAY + "call: [x, x]", "twice"),
    (ARRAY + "  m: int32 := n\ncall: [m]", "not an argument that the caller passes"),
    # The other keys.
    ("launch: {grid: [1, 1, 1, 1]}", "one to three"),
    ("launch: {size: 1, grid: 1}", "remove either it or 'grid'"),
    ("launch: {grid: 1, max_waves: 1}", "add 'size'"),
    ("launch: {cooperative: yes}", "choose from true, false"),
    ("budget: {registers: -1}", "a whole number, 0 or more"),
    ("budget: {min_occupancy: 50}", "at most 1"),
    ("archs: [sm_80, hopper]", "'hopper' is not a target"),
    ("archs: []", "name at least one"),
    ("compiler: nvrct", "did you mean 'nvrtc'?"),
    ("link: k.j3", "did you mean 'k.j2'?"),
    ("link: missing/b.cu", "paths start from the spec's folder"),
    ("include_dirs: k.j2", "must be a folder"),
    ("test: ref.py", "reference.py:softmax"),
    ("test: {reference: 'a.py:f', ranges: {x: [2, 1]}}", "[low, high]"),
]


@pytest.mark.parametrize(("keys", "words"), KERNELS)
def test_a_wrong_kernel_key(tmp_path, keys, words):
    message = refusal(read_kernel, tmp_path, keys)
    assert message.startswith(f"kernels.yaml:{5 + keys.count(chr(10))}: ")
    assert words in message


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("# Nothing yet.\n", 1, "the spec is empty"),
        ("- a\n", 1, "must be a mapping"),
        ("archs: sm_80\n", 1, "has no kernels"),
        (HEAD + "arch: sm_90\n", 5, "did you mean 'archs'?"),
        (HEAD + "dtypes: float16\n", 5, "belongs in a kernel"),
        (HEAD + "future: 1\nversion: 2\n", 6, "upgrade"),
        (HEAD + "cuda: 12.4\n", 5, "major version"),
        (HEAD + "name: ../ops\n", 5, "file name"),
        (HEAD + "---\nname: b\n", 6, "one YAML document"),
        (HEAD + "\tdoc: a\n", 5, "indent with spaces"),
        (HEAD + "<<<<<<< HEAD\nname: a\n", 5, "finish the merge"),
        (HEAD + "   doc: a\n", 5, "check the indentation"),
        (HEAD + "  k: {source: k.j2}\n", 5, "duplicate key 'k'"),
        (HEAD + "  b:\n", 5, "exactly one of 'template', 'source', "),
        (HEAD + "    source: k.j2\n", 3, "it has 'template' and 'source'"),
        (HEAD + "  b: {one_of: [kk]}\n", 5, "did you mean 'k'?"),
        (HEAD + "  b: {one_of: [b]}\n", 5, "'one_of' kernel itself"),
        (HEAD + "  b: {one_of: [k, k]}\n", 5, "each only once"),
        (HEAD + "  b: {one_of: [k], archs: sm_90}\n", 5, "from its members"),
        ("x-a: &a [*a]\n" + HEAD, 1, "no finished anchor"),
    ],
)
def test_a_wrong_spec(tmp_path, text, line, words):
    message = refusal(read, tmp_path, text)
    assert message.startswith(f"kernels.yaml:{line}: ")
    assert words in message


@pytest.mark.parametrize("name", ["stream", "grid", "block", "shared", "capability", "driver", "arch", "cc", "symbol"])
@pytest.mark.parametrize("keys", ["tune: {%s: 1}", "let: {%s: 1}", "args: {%s: int32}"])
def test_the_calls_own_keywords_are_refused_as_names(tmp_path, name, keys):
    assert f"cannot be called '{name}'" in refusal(read_kernel, tmp_path, keys % name)


def test_a_spec_that_cannot_be_read(tmp_path):
    assert "missing.yaml: there is no such file" in refusal(read_spec, tmp_path / "missing.yaml")
    assert "this is a folder" in refusal(read_spec, tmp_path)
