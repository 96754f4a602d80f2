"""Each array library's own arrays, and scalars of every dtype."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from rtcbuild import ArgumentError
from tests.support.arrays import DTYPES
from tests.support.tensors import MISREAD

VALUES = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64"])
def test_torch_gets_a_torch_result(ops, torch, dtype):
    x = torch.tensor(VALUES, device="cuda").to(getattr(torch, dtype))
    z = ops.add(x, x)
    assert type(z) is torch.Tensor
    torch.testing.assert_close(z, x + x, rtol=0, atol=0)
    given = torch.empty_like(x)
    assert ops.add(z, x, z=given) is given
    torch.testing.assert_close(given, z + x, rtol=0, atol=0)


def test_torch_outputs_come_from_its_allocator_and_return_to_it(ops, torch):
    x = torch.ones(1 << 20, device="cuda")
    before = torch.cuda.memory_allocated()
    z = ops.add(x, x)
    assert torch.cuda.memory_allocated() == before + z.nbytes
    del z
    assert torch.cuda.memory_allocated() == before


def test_torch_rank_zero_and_empty_results(ops, torch):
    count = ops.count_positive(torch.tensor(VALUES, device="cuda"))
    assert (count.shape, count.dtype, count.item()) == ((), torch.int32, 59)
    empty = torch.empty(0, 7, device="cuda")
    assert ops.add(empty, empty).shape == (0, 7)


@pytest.fixture
def matrix(ops, torch):
    """A complex matrix. The launcher has seen its kind and its parts' already, and so reads them by its shortcut."""
    x = torch.rand(4, 4, device="cuda", dtype=torch.complex64)
    with torch.no_grad():
        for good in (x, x.real.clone(), torch.nn.Parameter(x)):
            ops.add(good, good)
    return x


@pytest.mark.parametrize(
    ("change", "reason"),
    [(lambda y: y.T, "contiguous"), (lambda y: y[:1].expand(4, 4), "contiguous"), (lambda y: y.cpu(), "cpu")],
)
def test_torch_tensor_that_breaks_the_spec_is_refused(ops, matrix, change, reason):
    with pytest.raises(ArgumentError, match=f"(?i)'y'.*{reason}"):
        ops.add(matrix, change(matrix))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", MISREAD)
def test_torch_tensor_that_would_be_misread_is_refused(ops, torch, matrix, case):
    def call(x):
        # `explain` checks all that a call does, and a tensor that slipped through cannot then crash the GPU.
        return ops.add.explain(x, x) if x.is_complex() else ops.densify.explain(x)

    with pytest.raises(ArgumentError, match="'x'"):
        MISREAD[case](torch, call, matrix)


def test_torch_storage_offset_and_subclass_are_read_rightly(ops, torch, matrix):
    subclass = type("Labelled", (torch.Tensor,), {})
    for x in (matrix[1:], matrix[2, 3], matrix.as_subclass(subclass)[1:]):
        assert torch.equal(ops.add(x, x), x + x)


def test_torch_parameter_is_accepted_while_gradients_are_off(ops, torch):
    weight = torch.nn.Parameter(torch.ones(8, device="cuda"))
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            z = ops.add(weight, weight)
        assert (type(z), z.tolist()) == (torch.Tensor, [2] * 8)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.permute(2, 0, 1),
        lambda x: x[1:, ::3, 5:],
        lambda x: x[:3, :1].expand(7, 6, 3, 4, 1001),
        lambda x: x[0, 0, 3],
        lambda x: x.flatten()[:1024].view([2] * 10).transpose(0, 1),
    ],
)
def test_layout_walks_any_torch_view(ops, torch, change):
    view = change(torch.rand(30, 40, 1001, device="cuda"))
    assert torch.equal(ops.densify(view), view)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_cupy_gets_a_cupy_result(ops, cupy, dtype):
    x = cupy.asarray(VALUES.astype(dtype))
    z = ops.add(x, x)
    assert (type(z), z.dtype) == (cupy.ndarray, dtype)
    assert_array_equal(z.get(), 2 * VALUES)


def test_cupy_views_are_refused_or_walked(ops, cupy):
    x = cupy.asarray(VALUES)
    with pytest.raises(ArgumentError, match="'y'.*contiguous"):
        ops.add(x, x[::-1])
    assert_array_equal(ops.densify(x[::-1, 1:, ::-2].T).get(), VALUES[::-1, 1:, ::-2].T)
    assert_array_equal(ops.add(x[1:], x[:2]).get(), VALUES[1:] + VALUES[:2])


def test_numpy_is_copied_in_and_back(ops):
    z = ops.add(VALUES, VALUES)
    assert type(z) is np.ndarray
    assert_array_equal(z, 2 * VALUES)
    assert_array_equal(ops.densify(VALUES[::-1, :, ::2]), VALUES[::-1, :, ::2])


def test_jax_array_is_read_but_never_written(ops, jax):
    x = jax.device_put(VALUES)
    z = ops.add(x, x)
    assert isinstance(z, jax.Array)
    assert_array_equal(np.asarray(z), 2 * VALUES)
    with pytest.raises(ArgumentError, match="'z'.*read-only"):
        ops.add(x, x, z=jax.device_put(VALUES))


def test_libraries_mix_in_one_call(ops, torch, cupy):
    z = rtcbuild.DeviceArray(VALUES.shape, "float32")
    ops.add(torch.tensor(VALUES, device="cuda"), cupy.asarray(VALUES), z=z)
    assert_array_equal(z.numpy(), 2 * VALUES)


def test_device_array_is_shared_with_torch_and_cupy_without_a_copy(torch, cupy):
    array = rtcbuild.to_device(VALUES)
    tensor, by_interface = torch.from_dlpack(array), cupy.asarray(array)
    assert tensor.data_ptr() == by_interface.data.ptr == cupy.from_dlpack(array).data.ptr == array.ptr
    del array, by_interface
    rtcbuild.to_device(np.zeros_like(VALUES))  # It would reuse the memory, were that free.
    assert_array_equal(tensor.cpu().numpy(), VALUES)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalar_arrives_as_it_was_given(ops, dtype):
    if "int" in dtype:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        values = [True] if dtype == "bool" else [0.75 - 2j] if "complex" in dtype else [0.75, -3]
    for value in values:
        y = np.zeros(1, dtype)
        ops.store(value, y)
        assert y.item() == value
