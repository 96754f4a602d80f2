"""Made-up kernels and images, so that the bundle file can be tested without a compiler."""

import itertools
import random

from rtcbuild.bundles.reader import BundleFile
from rtcbuild.bundles.writer import write_bundle
from rtcbuild.cli.main import main
from rtcbuild.runtime.records import AxisRecord, Image, KernelRecord, variant_name
from rtcbuild.runtime.targets import Target

AXES = (
    AxisRecord("T", "dtype", ["float16", "float32"], ["float16", "float32"]),
    AxisRecord("BLOCK", "tune", [256, 128]),
)


def image(kernel, axes, target, *, code=None, code_bytes=40, min_driver=(12, 0), **fields):
    kind = Target(target).kind
    name = f"{variant_name(kernel, axes)} {target} {min_driver}"
    code = code or name.encode() + random.Random(name).randbytes(code_bytes)
    if kind == "ptx":
        figures = {"ptx_registers": {"b32": 7, "pred": 2}}
    else:
        figures = {"registers": 32, "shared_bytes": 0, "stack_bytes": 0, "spill_bytes": 0, "max_threads": 1024}
        figures |= {"occupancy": 1.0, "block_threads": 256} if kind == "cubin" else {"scalar_registers": 14}
    return Image(
        kernel=kernel,
        axes=axes,
        target=target,
        kind=kind,
        min_driver=min_driver,
        module=object(),
        read=lambda: code,
        **{"symbol": "entry", "program": f"program of {axes}", **figures, **fields},
    )


def kernel(name="scale", axes=AXES, targets=("sm_80", "compute_80"), *, doc="", call=None, tuning=(), **fields):
    record = KernelRecord(name, doc, axes, call or {"signature": f"{name}(x, *, y=None)"}, tuning=tuning)
    names = [axis.name for axis in axes]
    variants = [dict(zip(names, labels, strict=True)) for labels in itertools.product(*(a.labels for a in axes))]
    return record, [image(name, variant, target, **fields) for variant in variants for target in targets]


def one_of(name, *members):
    return KernelRecord(name, "", (), {"signature": f"{name}(x, *, y=None)"}, members), []


def write(path, *kernels, name="ops", **options):
    write_bundle(path, name, kernels or [kernel()], **options)
    return path


def facts(image):
    return {field: getattr(image, field) for field in (*Image.FIELDS, "code", "_program")}


def contents(source):
    """Return all that a reader can get from a bundle."""
    with BundleFile(source) as file:
        kernels = []
        for name in file.kernel_names:
            record = file.kernel(name)
            axes = [(axis.name, axis.kind, axis.labels, axis.dtypes) for axis in record.axes]
            images = [facts(image) for image in file.images(name)]
            kernels.append((name, record.doc, axes, record.call, record.one_of, record.tuning, images))
        return file.name, file.compilers, kernels


def run(capsys, *argv):
    status = main([str(word) for word in argv])
    return status, *capsys.readouterr()
