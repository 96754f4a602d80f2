"""Device, Stream, Event and DeviceArray."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rtcbuild
from rtcbuild import Device, DeviceArray, DriverError, to_device
from tests.support.arrays import DTYPES, read_array, tensor_in
from tests.support.driver import ILLEGAL_ADDRESS, NOT_READY

VALUES = np.arange(24, dtype=np.float32).reshape(4, 6)


def test_device_has_the_drivers_figures(driver):
    driver.configure("9.0", "8.6", version=(12, 4))
    driver.set_attribute("sm_count", 84, device=1)
    device = Device(1)
    assert (Device.count(), device.index, device.name, device.capability) == (2, 1, "Stand-in G86", (8, 6))
    assert (device.sm_count, device.l2_bytes, device.max_shared_bytes) == (84, 1 << 20, 99 << 10)
    assert (device.total_memory, device.driver_version) == (1 << 30, (12, 4))


def test_default_device_is_the_current_one(driver):
    driver.configure("9.0", "8.6")
    assert Device().index == 0
    driver.make_current(1)
    assert (Device().index, to_device(VALUES).device) == (1, Device(1))


@pytest.mark.parametrize("index", [3, -1, "0"])
def test_device_that_does_not_exist_is_refused(driver, index):
    with pytest.raises(rtcbuild.Error, match=repr(index)):
        Device(index)


def test_devices_methods_act_on_it_and_leave_the_current_context(driver):
    driver.configure("9.0", "9.0")
    driver.make_current(0)
    device = Device(1)
    device.printf_buffer_bytes = 8 << 20
    array = to_device(VALUES, device)
    device.synchronize()
    assert {entry.device for entry in driver.entries()} == {1}
    assert (device.printf_buffer_bytes, Device(0).printf_buffer_bytes) == (8 << 20, 1 << 20)
    assert (Device(0).free_memory() - device.free_memory(), driver.current_device()) == (array.nbytes, 0)


def test_events_time_and_order_streams(driver):
    device = Device()
    first, second, start, stop = device.stream(), device.stream(), device.event(), device.event()
    start.record()
    stop.record(first)
    second.wait(stop)
    second.synchronize()
    stop.synchronize()
    steps = [(entry.kind, entry.stream) for entry in driver.entries()]
    assert steps == [("record", 0), ("record", first.handle), ("wait", second.handle), ("synchronize", second.handle)]
    assert (stop.done(), start.elapsed_ms(stop)) == (True, 1.0)
    assert first.__cuda_stream__() == (0, first.handle)


def test_event_that_is_not_reached_is_not_done(driver):
    event = Device().event()
    event.record()
    driver.fail("cuEventQuery", NOT_READY)
    assert [event.done(), event.done()] == [False, True]


def test_stream_is_destroyed_with_its_object(driver):
    handle = Device().stream().handle
    gc.collect()
    assert [entry.stream for entry in driver.entries("destroy")] == [handle]


def test_crash_is_reported_by_a_wait_but_never_by_a_destructor(driver, capfd):
    device = Device()
    owned = [to_device(VALUES), device.stream(), device.event()]
    driver.fault()
    with pytest.raises(DriverError, match="ILLEGAL_ADDRESS"):
        device.synchronize()
    driver.fail("cu", ILLEGAL_ADDRESS, times=100)
    owned.clear()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", DTYPES)
def test_array_goes_to_the_device_and_back(driver, dtype):
    values = VALUES.astype(dtype)
    array = to_device(values)
    assert (array.shape, array.dtype, array.strides, array.size) == ((4, 6), dtype, (6, 1), 24)
    assert driver.memory(array.ptr, array.nbytes, "uint8").tobytes() == values.tobytes()
    for copy in (array.numpy(), read_array(driver, array)[0]):
        assert (copy.dtype, copy.shape, copy.tobytes()) == (values.dtype, values.shape, values.tobytes())


@pytest.mark.parametrize("values", [VALUES.T, VALUES[::-1, ::2], VALUES[:0], np.array(2.5), VALUES.astype(">f4")])
def test_any_host_array_can_be_sent(driver, values):
    assert to_device(values).shape == values.shape
    assert_array_equal(to_device(values).numpy(), values)


def test_array_is_overwritten_in_place(driver):
    array = DeviceArray((4, 6), np.float32)
    array.copy_from(VALUES)
    assert_array_equal(array.numpy(), VALUES)
    array.view(shape=(6,), offset=6).fill_bytes(0)
    assert_array_equal(array.numpy(), VALUES * [[1], [0], [1], [1]])


def test_view_shares_memory_and_keeps_it_alive(driver):
    array = to_device(VALUES)
    columns, bits = array.view(shape=(3, 4), strides=(-2, 6), offset=5), array.view(dtype="int32")
    assert columns.ptr == array.ptr + 20
    del array
    gc.collect()
    assert_array_equal(columns.numpy(), VALUES[:, ::-2].T)
    assert_array_equal(bits.numpy(), VALUES.view(np.int32))
    del columns, bits
    gc.collect()
    assert len(driver.entries("free")) == 1


@pytest.mark.parametrize(
    "misuse",
    [
        lambda array: array.view(shape=(25,)),
        lambda array: array.view(offset=1),
        lambda array: array.view(shape=(2,), strides=(-1,)),
        lambda array: array.view(shape=(2, 2), strides=(1,)),
        lambda array: array.view(shape=(13,), dtype="float64"),
        lambda array: array.copy_from(VALUES.T),
        lambda array: array.copy_from(VALUES.astype(np.float64)),
        lambda array: array.fill_bytes(256),
        lambda array: DeviceArray((-1,), "float32"),
        lambda array: DeviceArray((2.5,), "float32"),
        lambda array: DeviceArray((2**40, 2**40), "float32"),
        lambda array: DeviceArray((1,), "float33"),
        lambda array: to_device(np.zeros(1, object)),
    ],
)
def test_misuse_of_an_array_is_refused(driver, misuse):
    array = to_device(VALUES)
    with pytest.raises(rtcbuild.ArgumentError):
        misuse(array)
    assert_array_equal(array.numpy(), VALUES)


def test_allocation_that_does_not_fit_gives_its_size(driver):
    with pytest.raises(DriverError, match=r"4,?294,?967,?296.*OUT_OF_MEMORY"):
        DeviceArray((1 << 30,), "float32")


def test_array_interface_describes_a_view_in_bytes(driver):
    view = to_device(VALUES).view(shape=(6, 4), strides=(1, 6))
    interface = view.__cuda_array_interface__
    assert (interface["shape"], interface["strides"], interface["typestr"]) == ((6, 4), (4, 24), "<f4")
    assert (interface["data"], interface["version"]) == ((view.ptr, False), 3)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack_capsule_owns_the_memory_until_it_is_dropped(driver, max_version):
    driver.configure("9.0", "9.0")
    array = to_device(VALUES, device=1).view(shape=(6, 4), strides=(1, 6))
    assert array.__dlpack_device__() == (2, 1)
    capsule = array.__dlpack__(max_version=max_version)
    del array
    gc.collect()
    tensor = tensor_in(capsule)
    assert (tensor.device, tensor.dtype(), tensor.shape[:2], tensor.strides[:2]) == (1, "float32", [6, 4], [1, 6])
    assert driver.kinds("free") == []
    del capsule
    gc.collect()
    assert driver.kinds("free") == ["free"]
