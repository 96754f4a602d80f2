"""`rtcbuild doctor`: report what this machine can build and run."""

from __future__ import annotations

import argparse
import os
import platform
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

import rtcbuild
from rtcbuild.bundles.contents import listed
from rtcbuild.compilers import Compiler, survey
from rtcbuild.compilers.triton.installation import find_triton
from rtcbuild.report.tables import TextTable, as_text, counted, printable, size
from rtcbuild.runtime.bundle import Bundle, load
from rtcbuild.runtime.device import Device
from rtcbuild.runtime.errors import Error, NoImageError
from rtcbuild.runtime.operations import sequences_of
from rtcbuild.runtime.records import variant_name
from rtcbuild.runtime.targets import Target, describe_capability

_SETTINGS = r"RTCBUILD_\w+|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|(CUDA|ROCM)_(HOME|PATH)|LD_LIBRARY_PATH"
_DRIVERS = "libcuda.so.1 or libamdhip64.so, by the system's loader"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Report the compilers, headers, driver and GPUs of this machine, and where they\n"
        "were looked for. Given a bundle, say which image each GPU gets; the exit status\n"
        "is then 1 if there is no GPU, or one of them lacks an image."
    )
    parser.add_argument("bundle", metavar="BUNDLE", nargs="?", help="a .rtcb file")


def run(args: argparse.Namespace) -> int:
    with nullcontext() if args.bundle is None else load(args.bundle) as bundle:
        home = printable(str(Path(rtcbuild.__file__).parent))
        print(f"rtcbuild {rtcbuild.__version__} in {home}, Python {platform.python_version()}, {platform.machine()}")
        _section("Settings", _settings())
        found = survey()
        lines = [line for compiler in (*found.compilers, find_triton()) if compiler for line in _compiler(compiler)]
        _section("Compilers, needed only to build", [*lines, *(f"note: {text}" for text in found.problems)])
        _section("Looked for them in", (f"{place}: {what}" for place, what in found.searched))
        devices, problems = _devices()
        _section("Driver", _driver(devices))
        _section("GPUs", [*map(_gpu, devices), *problems])
        if bundle is None:
            return 0
        if not devices:
            _section(args.bundle, ["no GPU here can run it; `rtcbuild inspect` shows which can"])
        served = [_show_images(args.bundle, bundle, device) for device in devices]
        return 0 if served and all(served) else 1


def _section(title: str, texts: Iterable[str]) -> None:
    lines = [f"  {printable(line)}" for text in texts for line in text.split("\n")]
    print(f"\n{printable(title)}:", *lines or ["  none"], sep="\n", flush=True)  # A broken driver can hang or crash.


def _settings() -> Iterator[str]:
    for name, value in sorted(os.environ.items()):
        if re.fullmatch(_SETTINGS, name):
            yield f"{name} is set" if "://" in value else f"{name}={value}"  # A URL may hold a password.


def _compiler(compiler: Compiler) -> Iterator[str]:
    yield f"{compiler.description}: {compiler.path}"
    targets = sorted((Target(name).cc, name) for name in compiler.targets if not name.startswith("compute"))
    yield textwrap.fill(" ".join(n for _, n in targets), 100, initial_indent="  targets: ", subsequent_indent=" " * 11)
    own = Path(rtcbuild.__file__).parent
    yield from (f"  headers: {folder}" for folder in compiler.include_dirs if not folder.is_relative_to(own))
    if compiler.linker:
        yield f"  linker:  {compiler.linker}"


def _devices() -> tuple[list[Device], list[str]]:
    try:
        count = Device.count()
    except Error as error:
        return [], [f"none: {error}"]
    devices, problems = [], []
    for index in range(count):
        try:
            devices.append(Device(index))
        except Error as error:
            problems.append(f"{index}: cannot be opened: {error}")
    return devices, problems


def _driver(devices: list[Device]) -> Iterator[str]:
    named = os.environ.get("RTCBUILD_DRIVER")
    yield f"looked for: {named or _DRIVERS}"
    with suppress(OSError):  # Only the loader knows which file it took.
        mapped = re.findall(r"/.*", os.fsdecode(Path("/proc/self/maps").read_bytes()))
        names = (Path(os.path.realpath(named)).name,) if named else ("libcuda.so", "libamdhip64.so")
        yield f"found: {next((path for path in mapped if Path(path).name.startswith(names)), 'none')}"
    for device in devices[:1]:
        vendor = "HIP" if isinstance(device.capability, str) else "CUDA"
        yield f"version: {vendor} {describe_capability(device.driver_version)}"


def _gpu(device: Device) -> str:
    try:
        memory = size(device.total_memory)
    except Error as error:
        memory = str(error)
    capability = describe_capability(device.capability)
    return f"{device.index}: {device.name}, capability {capability}, {counted(device.sm_count, 'SM')}, {memory}"


def _show_images(path: str, bundle: Bundle, device: Device) -> bool:
    """Show what each kernel runs, leaving `when` aside, and say whether every call has an image."""
    rows: list[list[str]] = []
    reasons: dict[str, list[str]] = {}
    # Another kernel stands in for these where they have no image.
    members = {member for name in bundle for member in bundle[name]._call.record.one_of}
    for name in bundle:
        calls, outcomes = _calls(bundle, name), dict[str, list[str]]()
        for call, labels in calls.items():
            try:
                image = bundle.lookup(name, device.capability, device.driver_version, **labels)
                outcome = f"{image.target} {image.kind}" + f" of {image.kernel}" * (image.kernel != name)
                outcome += ", and the other steps" * bool(bundle[name]._call.record.steps)
            except NoImageError as error:
                outcome = "none"
                if name not in members:
                    why = str(error).partition("\n")[2].replace(call.removeprefix(name), "")
                    reasons.setdefault(why.replace(f"  {name}: ", "  "), []).append(call)
            outcomes.setdefault(outcome, []).append(call)
        rows += [[name if len(some) == len(calls) else listed(some, 2), outcome] for outcome, some in outcomes.items()]
    whys = (f"No image for {listed(calls, 2)}:\n{why}" for why, calls in reasons.items())
    _section(f"{path} on GPU {device.index}", [as_text(TextTable(("kernel", "image"), rows)), *whys])
    return not reasons


def _calls(bundle: Bundle, name: str) -> dict[str, Mapping[str, object]]:
    """Return the labels that a call can fix, by their names."""
    calls: dict[str, Mapping[str, object]] = {}
    for record in (call.record for call in bundle[name]._alternatives):
        variants = (
            (own for own, _ in sequences_of(record)) if record.steps else (i.axes for i in bundle.images(record.name))
        )
        for own in variants:
            labels = {axis.name: own[axis.name] for axis in record.axes if axis.kind != "tune"}
            calls[variant_name(name, labels)] = labels
    return calls
