"""Arrays in the stand-in driver's memory, one class for each way that a library can present them."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p, py_object

import ml_dtypes  # noqa: F401  (It teaches NumPy the names bfloat16 and float8.)
import numpy as np

DTYPES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "float8_e4m3fn", "float8_e5m2"),
)
CUDA = 2
# DLPack's type codes, by a dtype's name less its width.
TYPE_CODES = {
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "complex": 5,
    "bool": 6,
    "float8_e4m3fn": 10,
    "float8_e5m": 12,
}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    def dtype(self):
        (stem,) = [stem for stem, code in TYPE_CODES.items() if code == self.code]
        return np.dtype(
            {"bool": stem, "float8_e4m3fn": stem, "float8_e5m": "float8_e5m2"}.get(stem, f"{stem}{self.bits}")
        )


class VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


def _python(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_capsule_name = _python("PyCapsule_GetName", c_char_p, py_object)
_capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename_capsule = _python("PyCapsule_SetName", c_int, py_object, c_char_p)
_incref = _python("Py_IncRef", None, py_object)


def tensor_in(capsule):
    """Return the tensor inside a DLPack capsule. It lives as long as the capsule."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    return Tensor.from_address(address) if name == b"dltensor" else VersionedTensor.from_address(address).tensor


class StandInArray:
    """What the classes share. `host` is a NumPy view of the same memory, so a test can read and write it."""

    def __init__(self, host, device):
        self.host = host
        self.device_index = device

    @classmethod
    def of(cls, driver, values, dtype=None, device=0):
        values = np.asarray(values, dtype)
        host = driver.memory(driver.allocate(values.nbytes, device), values.shape, values.dtype)
        host[...] = values
        return cls(host, device)

    @property
    def address(self):
        return self.host.ctypes.data

    def view(self, change):
        """Return the view that `change` makes of a NumPy array, such as `np.transpose`."""
        return type(self)(change(self.host), self.device_index)

    def __getitem__(self, index):
        return self.view(lambda host: host[index])

    def read_only(self):
        frozen = self[...]
        frozen.host.flags.writeable = False
        return frozen

    def _capsule(self, max_version):
        # NumPy exports integers of the same width, and the capsule is then relabelled.
        size = self.host.itemsize
        plain = self.host.view(f"u{size}" if size <= 8 else "c16")
        capsule = plain.__dlpack__(max_version=max_version)
        tensor = tensor_in(capsule)
        tensor.device_type, tensor.device = CUDA, self.device_index
        tensor.code = TYPE_CODES[self.host.dtype.name.rstrip("0123456789")]
        return capsule


class DLPackArray(StandInArray):
    """Offers `__dlpack__` alone, as JAX does. `streams` has the stream that each consumer said it would use."""

    def __init__(self, host, device):
        super().__init__(host, device)
        self.streams = []

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert stream != 0, "DLPack forbids stream 0, which is ambiguous"
        self.streams.append(stream)
        return self._capsule(max_version)

    def __dlpack_device__(self):
        return CUDA, self.device_index


class OldDLPackArray(DLPackArray):
    """From before DLPack had versions."""

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class InterfaceArray(StandInArray):
    """Offers `__cuda_array_interface__` alone, as Numba does. `stream` is where its pending work is."""

    stream = None

    @property
    def __cuda_array_interface__(self):
        host = self.host
        return {
            "version": 3,
            "shape": host.shape,
            "typestr": host.dtype.str,
            "data": (self.address if host.size else 0, not host.flags.writeable),
            "strides": None if host.flags.c_contiguous else host.strides,
            "stream": self.stream,
        }


class ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("previous", c_void_p),
        ("allocate", CFUNCTYPE(c_int, POINTER(Tensor), POINTER(c_void_p), c_void_p, c_void_p)),
        ("export", CFUNCTYPE(c_int, py_object, POINTER(c_void_p))),
        ("wrap", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))),
        ("describe", CFUNCTYPE(c_int, py_object, POINTER(Tensor))),
        ("current_stream", CFUNCTYPE(c_int, c_int, c_int32, POINTER(c_void_p))),
    )


def exchange_capsule(table):
    return _new_capsule(ctypes.addressof(table), b"dlpack_exchange_api", None)


def table_in(capsule):
    return ExchangeTable.from_address(_capsule_pointer(capsule, b"dlpack_exchange_api"))


def exchange_library(driver):
    """Return an array class with `__dlpack_c_exchange_api__`, as torch has. Its `current_streams` is by device."""
    allocated = {}

    def export(array, out):
        capsule = array._capsule((1, 3))
        out[0] = _capsule_pointer(capsule, b"dltensor_versioned")
        return _rename_capsule(capsule, b"used_dltensor_versioned")

    def allocate(prototype, out, _context, _set_error):
        like = prototype[0]
        junk = np.full(like.shape[: like.ndim], 77).astype(like.dtype())
        array = ExchangeArray.of(driver, junk, device=like.device)
        export(array, out)
        allocated[out[0]] = array
        return 0

    def adopted(tensor):
        shape, dtype = tensor.shape[: tensor.ndim], tensor.dtype()
        strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim]]
        memory = driver.memory(tensor.data + tensor.byte_offset, shape, dtype)
        return ExchangeArray(np.lib.stride_tricks.as_strided(memory, shape, strides), tensor.device)

    def wrap(managed, out):
        array = allocated.pop(managed, None) or adopted(VersionedTensor.from_address(managed).tensor)
        _incref(array)
        out[0] = id(array)
        return 0

    def describe(array, out):
        if not hasattr(array, "_described"):
            array._described = array._capsule((1, 3))  # It owns the shape and strides that `out` borrows.
        out[0] = tensor_in(array._described)
        return 0

    def current_stream(_device_type, device, out):
        out[0] = ExchangeArray.current_streams.get(device)
        return 0

    functions = zip(ExchangeTable._fields_[2:], (allocate, export, wrap, describe, current_stream), strict=True)

    class ExchangeArray(DLPackArray):
        current_streams = {}
        _table = ExchangeTable((1, 3), None, *(kind(function) for (_, kind), function in functions))
        __dlpack_c_exchange_api__ = exchange_capsule(_table)

    return ExchangeArray


def read_array(driver, array):
    """Return a NumPy view of any contiguous array in the stand-in's memory, and its device."""
    capsule = array.__dlpack__(max_version=(1, 3))
    tensor = tensor_in(capsule)
    assert tensor.device_type == CUDA
    shape = tuple(tensor.shape[: tensor.ndim])
    if 0 in shape:
        return np.empty(shape, tensor.dtype()), tensor.device
    return driver.memory(tensor.data + tensor.byte_offset, shape, tensor.dtype()), tensor.device
