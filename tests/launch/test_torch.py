"""Real torch tensors, as far as they go without a GPU."""

import pytest

from tests.support.needs import need_module

SOURCE = "__global__ void scale(void* x, float by) {}"
SPEC = """
archs: [sm_90]
kernels:
  scale:
    source: k.cu
    dtypes: [float32, bfloat16]
    args:
      x: inout T[*n]
      by: float32
    launch: {size: n}
"""


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


@pytest.mark.parametrize(
    ("change", "word"),
    [(lambda x: x, "GPU"), (lambda x: x.to("meta"), "meta"), (lambda x: x.to_sparse(), "'x'")],
    ids=["cpu", "meta", "sparse"],
)
def test_tensor_that_is_not_in_a_gpus_memory_is_refused(ops, torch, refused, change, word):
    with refused("scale", "'x'", word):
        ops.scale(change(torch.ones(4)), 2)


def test_tensor_is_not_taken_for_a_scalar(ops, torch, zeros, refused):
    with refused("'by'"):
        ops.scale(zeros(4), torch.tensor(2.0))


def test_torchs_dtype_names_a_type_axis(ops, torch):
    assert ops.lookup("scale", (9, 0), T=torch.bfloat16).axes == {"T": "bfloat16"}
