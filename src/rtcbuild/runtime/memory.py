"""Arrays that stay on a GPU, for programs that have no framework. NumPy is imported only to copy in or out."""

from __future__ import annotations

import math
import operator

from rtcbuild.runtime import dtypes
from rtcbuild.runtime.device import Device, Resource, order, wait_for
from rtcbuild.runtime.errors import ArgumentError, DriverError
from rtcbuild.runtime.extension import launcher
from rtcbuild.runtime.library import CUDA, MANAGED, OWN, ROCM
from rtcbuild.runtime.streams import handle_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

    from rtcbuild.runtime._launcher import Description
    from rtcbuild.runtime.library import Request

_ON_A_GPU = (CUDA, ROCM, MANAGED)
_KINDS = {"bool": "b", "int": "i", "uint": "u", "float": "f", "complex": "c"}
# The array interface's spelling of each dtype that it has one for.
TYPESTRS = {
    name: f"{'|' if size == 1 else '<'}{_KINDS[stem]}{size}"
    for name, size in dtypes.SIZES.items()
    if (stem := name.rstrip("0123456789")) in _KINDS
}


def is_record(dtype: object) -> bool:
    """Say whether this is one of NumPy's structured dtypes, or its opaque bytes."""
    return str(getattr(dtype, "name", "")).startswith(("void", "record"))


def numpy_dtype(name: Any) -> Any:
    """Return NumPy's dtype for a `DeviceArray`'s. Pairs of 4-bit floats, which it lacks, are bytes."""
    import numpy

    if name == "float4_e2m1fn_x2":
        return numpy.dtype("uint8")
    if isinstance(name, str) and name not in TYPESTRS:
        try:
            import ml_dtypes

            return numpy.dtype(getattr(ml_dtypes, name))
        except (ImportError, AttributeError):
            raise ArgumentError(f"NumPy and CuPy have no {name} of their own; install or upgrade ml_dtypes") from None
    return numpy.dtype(name)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(size, 1) for size in shape[position + 1 :]) for position in range(len(shape)))


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """Return the offsets of the lowest and the highest element of an array that has any."""
    steps = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(step for step in steps if step < 0), sum(step for step in steps if step > 0)


class Allocation(Resource):
    """Memory on a GPU. The driver waits for the GPU's work before it frees it."""

    def __init__(self, device: int, size: int) -> None:
        self.size = size
        try:
            super().__init__(device, launcher.allocate(device, max(size, 1)), launcher.free)
        except DriverError as error:
            raise DriverError(str(error).replace("allocating", f"allocating {size:,} bytes on the GPU", 1)) from None


class Variable:
    """The memory of a kernel's variable. `hold` keeps the code that it is part of loaded."""

    def __init__(self, address: int, size: int, hold: object) -> None:
        self.handle, self.size, self._hold = address, size, hold


def copy_in(device: int, address: int, host_address: int, size: int, stream: int) -> None:
    if size:
        launcher.copy_in(device, address, host_address, size, stream)


def copy_out(host: Any, device: int, address: int, strides: Sequence[int], stream: int) -> None:
    """Fill a NumPy array from a view on the GPU that has these strides, in elements, and wait."""
    import numpy

    if host.size:
        low, high = reach(host.shape, strides)
        direct = host.flags.c_contiguous and _is_dense(host.shape, strides)
        landing = host if direct else numpy.empty(high - low + 1, host.dtype)
        launcher.copy_out(device, landing.ctypes.data, address + low * host.itemsize, landing.nbytes, stream)
        wait_for(device, stream)
        if not direct:
            steps = [stride * host.itemsize for stride in strides]
            host[...] = numpy.ndarray(host.shape, host.dtype, landing.view("u1"), -low * host.itemsize, steps)


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, dense_strides(shape), strict=True))


def _on_host(array: Any, caller: str) -> Any:
    import numpy

    if hasattr(array, "mask") and isinstance(array, numpy.ndarray):
        raise ArgumentError(f"{caller}(): the array is masked, and a kernel would not see the mask; pass .filled()")
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _ON_A_GPU:
        raise ArgumentError(f"{caller}(): the array is on a GPU already, and kernels take it as it is")
    return numpy.asarray(array, order="C")


def _integers(values: Any, what: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values if hasattr(values, "__len__") else [values]))
    except TypeError:
        raise ArgumentError(f"DeviceArray: {what} is {values!r}, and must be an integer or several") from None


def _shape(shape: Any) -> tuple[int, ...]:
    sizes = _integers(shape, "the shape")
    if len(sizes) > 64 or min(sizes, default=0) < 0 or math.prod(max(size, 1) for size in sizes) > 2**56:
        raise ArgumentError(f"DeviceArray: no array can have the shape {sizes}")
    return sizes


def _itemsize(dtype: Any) -> int:
    return dtypes.SIZES[dtype] if isinstance(dtype, str) else int(dtype.itemsize)


def _dtype(dtype: Any) -> Any:
    if is_record(dtype) and dtype.itemsize and dtype.isnative and not dtype.hasobject:
        return dtype
    name = dtypes.canonical(dtype)
    if name is None:
        raise ArgumentError(
            f"DeviceArray: {dtype!r} is not a dtype that kernels take; use one of {', '.join(dtypes.NAMES)}"
        )
    return name


class DeviceArray:
    """An array on a GPU, not initialised. `dtype` is NumPy's name, or a record dtype. `strides` count elements."""

    _rtcbuild_library = OWN

    def __init__(self, shape: int | Sequence[int], dtype: object, device: int | Device | None = None) -> None:
        sizes, name = _shape(shape), _dtype(dtype)
        self.device = device if isinstance(device, Device) else Device(device)
        self._memory: Allocation | Variable = Allocation(self.device.index, math.prod(sizes) * _itemsize(name))
        self._place(self._memory.handle, name, sizes, dense_strides(sizes))

    @staticmethod
    def _allocate(request: Request) -> DeviceArray:
        shape, code, device, _ = request
        return DeviceArray(shape, dtypes.NAMES[code], device)

    def _place(self, address: int, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        self.ptr, self.dtype, self.shape, self.strides = address, dtype, shape, strides
        self.size = math.prod(shape)
        self.nbytes = self.size * _itemsize(dtype)
        code = dtypes.CODES.get(dtype, -1)  # The launcher refuses records, and so hands them to foreign.py.
        self._description: Description = (address, code, self.device.index, False, shape, strides)

    def numpy(self) -> Any:
        """Wait for the work that is queued, and return a copy."""
        import numpy

        host = numpy.empty(self.shape, numpy_dtype(self.dtype))
        copy_out(host, self.device.index, self.ptr, self.strides, 0)
        return host

    def copy_from(self, array: Any) -> None:
        """Copy a NumPy array of the same shape and dtype in, and wait."""
        host = _on_host(array, "copy_from")
        # A bundle does not know a variable's type, so its bytes take any array of their size.
        is_untyped = isinstance(self._memory, Variable) and self.dtype == "uint8" and host.nbytes == self.nbytes
        is_untyped = is_untyped and host.dtype.isnative and not host.dtype.hasobject
        if (host.shape, host.dtype) != (self.shape, numpy_dtype(self.dtype)) and not is_untyped:
            raise ArgumentError(f"copy_from(): the array is {host.dtype} of shape {host.shape}, and this is {self!r}")
        self._check_dense("copy_from")
        copy_in(self.device.index, self.ptr, host.ctypes.data, self.nbytes, 0)
        wait_for(self.device.index, 0)

    def fill_bytes(self, byte: int, stream: object = None) -> None:
        """Set every byte, without waiting."""
        if not isinstance(byte, int) or not 0 <= byte <= 255:
            raise ArgumentError(f"fill_bytes(): the byte is {byte!r}, and must be from 0 to 255")
        self._check_dense("fill_bytes")
        if stream is None:
            launcher.check_captures(self.device.index, 0)
        if self.nbytes:
            launcher.fill(self.device.index, self.ptr, byte, self.nbytes, handle_of(stream))

    def view(
        self,
        shape: int | Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        dtype: object = None,
        offset: int = 0,
    ) -> DeviceArray:
        """Return another array over the same memory. `strides` and `offset` count elements of its dtype."""
        name = self.dtype if dtype is None else _dtype(dtype)
        size = _itemsize(name)
        alike = shape is None and size == _itemsize(self.dtype)
        if strides is None and not alike:
            self._check_dense("view")
        sizes = self.shape if alike else _shape(self.nbytes // size - offset if shape is None else shape)
        steps = (
            _integers(strides, "strides") if strides is not None else self.strides if alike else dense_strides(sizes)
        )
        if len(steps) != len(sizes):
            raise ArgumentError(f"view(): the shape {sizes} and the strides {steps} differ in length")
        start = self.ptr - self._memory.handle + operator.index(offset) * size
        low, high = reach(sizes, steps) if math.prod(sizes) else (0, -1)
        if start + low * size < 0 or start + (high + 1) * size > self._memory.size:
            raise ArgumentError(
                f"view(): it would reach from byte {start + low * size:,} to {start + (high + 1) * size:,}, "
                f"and the memory has {self._memory.size:,}"
            )
        view = object.__new__(DeviceArray)
        view.device, view._memory = self.device, self._memory
        view._place(self._memory.handle + start, name, sizes, steps)
        return view

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is shared where it is, and never copied; use .numpy()")
        if is_record(self.dtype):
            raise BufferError('DLPack has no records; use .view(dtype="uint8")')
        if stream is not None and stream != -1:
            order(self.device.index, 0, stream)
        return launcher.make_capsule(self, self._description, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return ROCM if isinstance(self.device.capability, str) else CUDA, self.device.index

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        record = {"typestr": self.dtype.str, "descr": self.dtype.descr} if is_record(self.dtype) else None
        if not record and self.dtype not in TYPESTRS:
            raise AttributeError(f"__cuda_array_interface__ has no name for {self.dtype}; use DLPack")
        steps = tuple(stride * _itemsize(self.dtype) for stride in self.strides)
        return {
            "version": 3,
            "shape": self.shape,
            **(record or {"typestr": TYPESTRS[self.dtype]}),
            "data": (self.ptr if self.size else 0, False),
            "strides": None if _is_dense(self.shape, self.strides) else steps,
            "stream": 1,
        }

    def __array__(self, *_: object, **__: object) -> NoReturn:
        """Without this, NumPy would wrap it in an array of one object."""
        raise TypeError("a DeviceArray is on a GPU; .numpy() copies it out")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a DeviceArray belongs to its process; pickle or copy its .numpy()")

    def __repr__(self) -> str:
        return f"<DeviceArray of {self.dtype} with shape {self.shape} on device {self.device.index}>"

    def _check_dense(self, method: str) -> None:
        if not _is_dense(self.shape, self.strides):
            raise ArgumentError(f"{method}(): the array has strides {self.strides}, and must be contiguous")


def over_variable(
    what: str, address: int, size: int, device: int, hold: object, dtype: object, shape: Any
) -> DeviceArray:
    """Return an array over all of a variable. `what` names it in an error."""
    name = _dtype(dtype)
    sizes = _shape(size // _itemsize(name) if shape is None else shape)
    if math.prod(sizes) * _itemsize(name) != size:
        raise ArgumentError(f"{what} has {size:,} bytes, which is no array of {name} with shape {sizes}")
    array = object.__new__(DeviceArray)
    array.device, array._memory = Device(device), Variable(address, size, hold)
    array._place(address, name, sizes, dense_strides(sizes))
    return array


def to_device(array: Any, device: int | Device | None = None) -> DeviceArray:
    """Return a contiguous copy of a NumPy array on a GPU."""
    host = _on_host(array, "to_device")
    if not host.dtype.isnative:
        host = host.astype(host.dtype.newbyteorder("="))
    copy = DeviceArray(host.shape, host.dtype, device)
    copy.copy_from(host)
    return copy
