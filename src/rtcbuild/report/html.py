"""Makes the self-contained HTML page about a bundle."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from importlib import resources
from string import Template
from typing import Any

from rtcbuild.bundles.writer import target_order
from rtcbuild.report.summary import Summary, oldest_driver
from rtcbuild.report.tables import printable
from rtcbuild.runtime.records import variant_name

_IMAGE_FIELDS = (
    "kernel",
    "target",
    "registers",
    "scalar_registers",
    "shared_bytes",
    "stack_bytes",
    "spill_bytes",
    "max_threads",
    "block_threads",
    "occupancy",
    "limited_by",
    "code_bytes",
    "stored_bytes",
)


def summary_html(summary: Summary) -> str:
    """Return the page. The bundle's text is data in it, which the script only ever shows as text."""
    page, style, script = (
        resources.files("rtcbuild.report").joinpath(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    return Template(page).substitute(
        title=html.escape(printable(summary["name"])),
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'",
        style=style,
        script=script,
        data=json.dumps(_page_data(summary), separators=(",", ":")).replace("<", "\\u003c"),
    )


def _page_data(summary: Summary) -> dict[str, Any]:
    """Cut the summary down to what the page shows, in rows, so that ten thousand images stay a small file."""
    images = summary["images"]
    return {
        **{key: summary[key] for key in ("name", "format", "bytes", "compilers", "shard")},
        "targets": sorted({image["target"] for image in images}, key=target_order),
        "gpus": [[gpu["capability"], gpu["name"], _cell(gpu)] for gpu in summary["gpus"]],
        "kernels": [
            [
                kernel["name"],
                kernel["signature"],
                kernel["doc"],
                kernel["one_of"],
                [*map(_cell, kernel["gpus"].values())],
            ]
            for kernel in summary["kernels"]
        ],
        "fields": ["variant", "driver", *_IMAGE_FIELDS],
        "images": [
            [variant_name(image["kernel"], image["axes"]), oldest_driver(image), *map(image.get, _IMAGE_FIELDS)]
            for image in images
        ],
    }


def _cell(service: dict[str, Any]) -> list[object]:
    return [service["kind"], oldest_driver(service), service["served"], service["calls"]]


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
