"""One kernel as a PyTorch operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NoReturn

import torch

from rtcbuild.runtime.errors import ArgumentError
from rtcbuild.runtime.kernel import Kernel
from rtcbuild.runtime.parameters import parameters_of
from rtcbuild.torch.guards import guard
from rtcbuild.torch.schema import SchemaArgument, arguments_of, is_mutated, schema_of
from rtcbuild.torch.shapes import Shapes, empty


class Operator:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.origin = kernel._opened.origin if kernel._opened.compiles else _path_or_checksum(kernel)
        parameters = parameters_of(kernel)
        self._outputs = [parameter.name for parameter in parameters if parameter.role == "out"]
        self._returned = [p.name for p in parameters if p.role == "out" and not is_mutated(p)]
        self._may_be_pinned = {parameter.name for parameter in parameters if "host" in parameter.slot}
        self._arguments = arguments_of(parameters)
        self._device_keyword: str | None = None
        if not any(argument.type == "Tensor" and argument.required for argument in self._arguments):
            self._device_keyword = "device_" if any(p.name == "device" for p in parameters) else "device"
            self._arguments.append(SchemaArgument(self._device_keyword, "Device", False, False))
        self._names = [argument.name for argument in self._arguments]
        self._converters = {argument.name: argument.convert for argument in self._arguments if argument.convert}

    def define(self, name: str) -> None:
        mutated = [argument.name for argument in self._arguments if argument.mutated]
        schema = schema_of(self._arguments, len(self._returned))
        # It is for every device, so that a tensor on the CPU is refused by name, and a user can add a fallback.
        defined = torch.library.custom_op(name, self._run, mutates_args=mutated, schema=schema)
        defined.register_fake(self._trace)
        guard(defined, name, self._arguments, len(self._returned))

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._given(args, kwargs)
        if self._device_keyword:
            # With no tensor to go by, the launcher would know neither torch's allocator nor its stream.
            device = self._device(given)
            made = self._allocate(given, device, self._refuse_unknown_size)
            if device.type == "meta":
                return self._result(made)
            given.pop(self._device_keyword, None)
            given.update(made)
            if not any(isinstance(value, torch.Tensor) for value in given.values()):
                with torch.cuda.device(device):
                    self.kernel(**given, stream=torch.cuda.current_stream())
                return self._result(made)
        result = self.kernel(**given)
        if len(self._outputs) == len(self._returned):
            return result
        return self._result(dict(zip(self._outputs, result if isinstance(result, tuple) else [result], strict=True)))

    def _trace(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._given(args, kwargs)
        return self._result(self._allocate(given, self._device(given), lambda _: _dynamic_size()))

    def _given(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        # The dispatcher leaves out what equals its default.
        given = {name: v for name, v in (*zip(self._names, args, strict=False), *kwargs.items()) if v is not None}
        for name, convert in self._converters.items():
            if name in given:
                given[name] = convert(given[name])
        return given

    def _device(self, given: Mapping[str, Any]) -> Any:
        tensors = {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}
        devices = [one.device for name, one in tensors.items() if not (one.is_cpu and name in self._may_be_pinned)]
        return devices[0] if devices else torch.device(given.get(self._device_keyword or "", "cuda"))

    def _allocate(self, given: Mapping[str, Any], device: Any, unknown: Callable[[str], Any]) -> dict[str, Any]:
        """Return empty outputs. Of a `one_of`, any member that takes the call may run, so they must agree."""
        found, refusals, unknown = [], [], cache(unknown)
        for call in self.kernel._alternatives:
            try:
                found.append(Shapes(self.kernel, call, given, unknown).outputs())
            except ArgumentError as error:
                refusals.append(error)
        if not found:
            raise ArgumentError(f"{self.kernel.name}(): {refusals[-1]}")
        if any(outputs != found[0] for outputs in found[1:]):
            raise ArgumentError(
                f"{self.kernel.name}(): its members' outputs differ in shape, dtype or order, so it cannot be traced; "
                "call the member that you want"
            )
        return {name: empty(*described, device) for name, described in found[0].items()}

    def _result(self, outputs: Mapping[str, Any]) -> Any:
        returned = tuple(map(outputs.get, self._returned))
        return returned if len(returned) > 1 else returned[0] if returned else None

    def _refuse_unknown_size(self, text: str) -> NoReturn:
        raise ArgumentError(f"only a launch knows the size {text!r}, so the operator needs a tensor among its inputs")


def _path_or_checksum(kernel: Kernel) -> object:
    return kernel._opened.origin if isinstance(kernel._opened.origin, str) else kernel._opened.checksum


def _dynamic_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()
