"""Describes one bundle, as the JSON that `inspect` prints and as tables made from that JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rtcbuild.bundles.contents import Contents, StoredKernel, code_bytes, listed, stored_bytes
from rtcbuild.bundles.coverage import Coverage, GpuModel, GpuSupport, Version, gpus_of_interest
from rtcbuild.bundles.occupancy import limited_by
from rtcbuild.bundles.writer import target_order
from rtcbuild.report.tables import TextTable, as_text, counted, figure, percent, printable, size
from rtcbuild.runtime.records import Image, variant_name
from rtcbuild.runtime.targets import describe_capability

Summary = dict[str, Any]

_RUNS = {"cubin": "cubin", "ptx": "PTX", "hsaco": "code object", None: "not served"}


def summarise(contents: Contents, patterns: Sequence[str] = (), driver: Version | None = None) -> Summary:
    """Describe a bundle, or those of its kernels that match, as served to `driver` or to the newest."""
    file, shard = contents.file, contents.shard
    kernels = contents.matching(patterns)
    stored = stored_bytes(contents.images)
    coverage = Coverage(contents)
    gpus = gpus_of_interest(contents.images)
    return {
        "name": file.name,
        "format": file.format,
        "bytes": file.size,
        "compilers": file.compilers,
        "shard": shard and {"index": shard.index, "count": shard.count},
        "gpus": [_gpu(gpu, coverage.bundle(gpu, driver, kernels if patterns else None)) for gpu in gpus],
        "kernels": [
            _kernel(kernel, stored) | {"gpus": {g.label: _service(coverage.kernel(name, g, driver)) for g in gpus}}
            for name, kernel in kernels.items()
        ],
        "images": [_image(image, stored[image]) for kernel in kernels.values() for image in kernel.images],
    }


def _gpu(gpu: GpuModel, service: GpuSupport) -> dict[str, Any]:
    return {"capability": gpu.label, "name": gpu.name, **_service(service), "missing": service.missing}


def _service(service: GpuSupport) -> dict[str, Any]:
    return {
        "status": service.status,
        "kind": service.kind,
        "min_driver": service.driver,
        "calls": service.calls,
        "served": service.calls - len(service.missing),
    }


def _kernel(kernel: StoredKernel, stored: Mapping[Image, float]) -> dict[str, Any]:
    record = kernel.record
    return {
        "name": record.name,
        "doc": record.doc,
        "signature": kernel.signature,
        "axes": [{"name": axis.name, "kind": axis.kind, "labels": axis.labels} for axis in record.axes],
        "one_of": record.one_of,
        "steps": record.steps.get("runs", []),
        "internal": kernel.is_internal,
        "backward": record.call.get("backward"),
        "targets": sorted({image.target for image in kernel.images}, key=target_order),
        "variants": len(record.steps.get("variants") or {repr(image.axes) for image in kernel.images}),
        "images": len(kernel.images),
        "code_bytes": sum({image._module: code_bytes(image) for image in kernel.images}.values()),
        "stored_bytes": round(sum(stored[image] for image in kernel.images)),
    }


def _image(image: Image, stored: float) -> dict[str, Any]:
    fields = {field: getattr(image, field) for field in Image.FIELDS}
    return fields | {"limited_by": limited_by(image), "code_bytes": code_bytes(image), "stored_bytes": round(stored)}


def summary_text(summary: Summary, *, images: bool = True) -> str:
    shard = summary["shard"]
    counts = [counted(len(summary["kernels"]), "kernel"), counted(len(summary["images"]), "image")]
    title = f"{summary['name']}: {', '.join(counts)}, {size(summary['bytes'])}, format {summary['format']}"
    if summary["compilers"]:
        title += f", built by {' and '.join(summary['compilers'])}"
    if shard:
        title += f"; shard {shard['index']}/{shard['count']}"
    tables = [_images_table(summary["images"])] if images else []
    tables += [_kernels_table(summary["kernels"]), _gpus_table(summary["gpus"])]
    return "\n\n".join([printable(title), *(as_text(table) for table in tables if table.rows)])


def _images_table(images: Sequence[Mapping[str, Any]]) -> TextTable:
    fields = {"registers": "registers", "scalar_registers": "SGPRs", "shared_bytes": "shared", "stack_bytes": "stack"}
    fields |= {"spill_bytes": "spills", "max_threads": "max block"}
    if all(image["scalar_registers"] is None for image in images):
        del fields["scalar_registers"]
    rows = [
        [
            variant_name(image["kernel"], image["axes"]),
            image["target"],
            oldest_driver(image) or "-",
            *(figure(image[field]) for field in fields),
            percent(image["occupancy"]),
            _note(image),
        ]
        for image in images
    ]
    return TextTable(["variant", "target", "driver", *fields.values(), "occupancy", "note"], rows, 2, len(fields) + 4)


def oldest_driver(described: Mapping[str, Any]) -> str | None:
    """Return the CUDA version that an image or a GPU of a summary needs. AMD code needs none."""
    version = described["min_driver"]
    return describe_capability(version) if version and described["kind"] != "hsaco" else None


def _note(image: Mapping[str, Any]) -> str:
    if image["ptx_registers"]:
        return "declares " + ", ".join(f"{count} {kind}" for kind, count in image["ptx_registers"].items())
    return f"limited by {image['limited_by']}" if image["limited_by"] else ""


def _call_text(kernel: Mapping[str, Any]) -> str:
    if kernel["one_of"]:
        return f"one of {', '.join(kernel['one_of'])}"
    return str(kernel["signature"]) + f", in steps of {listed(kernel['steps'])}" * bool(kernel["steps"])


def _kernels_table(kernels: Sequence[Mapping[str, Any]]) -> TextTable:
    rows = [
        [
            kernel["name"] + " (internal)" * kernel["internal"],
            figure(kernel["variants"]),
            figure(kernel["images"]),
            size(kernel["code_bytes"]),
            size(kernel["stored_bytes"]),
            _call_text(kernel),
        ]
        for kernel in kernels
    ]
    return TextTable(["kernel", "variants", "images", "code", "in the file", "call"], rows, 1, 5)


def _gpus_table(gpus: Sequence[Mapping[str, Any]]) -> TextTable:
    rows = [
        [
            gpu["capability"],
            gpu["name"],
            _RUNS[gpu["kind"]],
            f"CUDA {oldest_driver(gpu)}" if gpu["min_driver"] else "-",
            f"except {listed(gpu['missing'], 3)}" if gpu["status"] == "partial" else "",
        ]
        for gpu in gpus
    ]
    return TextTable(["capability", "GPUs", "runs", "oldest driver", ""], rows)
