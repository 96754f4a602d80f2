"""Plots the JSON that kernels.py wrote: a panel for each fixed shape and dtype. It needs matplotlib."""

import argparse
import json
import statistics
from pathlib import Path

from matplotlib.figure import Figure

ROUTES = {
    "eager": {"label": "PyTorch eager", "color": "#8c8c8c", "marker": "s"},
    "compiled": {"label": "torch.compile", "color": "#e69f00", "marker": "^"},
    "rtcbuild": {"label": "rtcbuild", "color": "#0060b0", "marker": "o"},
}


def draw(panel, results):
    kernels = [result["kernel"] for result in results]
    rates = [result["terabytes_per_second"] for result in results]
    copy = statistics.median(rate["copy"] for rate in rates)
    panel.axvline(copy, color="black", linewidth=1, label="device-to-device copy")
    panel.axvline(0.85 * copy, color="black", linewidth=1, linestyle=":", label="85% of the copy")
    for route, style in ROUTES.items():
        if route in rates[0]:
            panel.scatter([rate[route] for rate in rates], kernels, s=26, zorder=3, alpha=0.9, **style)
    panel.set_title(f"{results[0]['dtype']}, {' x '.join(map(str, results[0]['shape']))}", fontsize=11)
    panel.set_ylim(len(kernels) - 0.4, -0.6)
    panel.grid(axis="y", color="#e4e4e4")
    panel.spines[["top", "right"]].set_visible(False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    measured = json.loads(args.json.read_text(encoding="utf-8"))
    by_shape = {}
    for result in measured["results"]:
        if "terabytes_per_second" in result:
            by_shape.setdefault(tuple(result["shape"]), {}).setdefault(result["dtype"], []).append(result)
    figure = Figure(figsize=(11, 3.5 * len(by_shape)), layout="constrained")
    panels = figure.subplots(len(by_shape), max(map(len, by_shape.values())), sharex=True, sharey=True, squeeze=False)
    for row, by_dtype in zip(panels, by_shape.values(), strict=True):
        for panel, results in zip(row, by_dtype.values(), strict=True):
            draw(panel, results)
    panels[0, 0].set_xlim(left=0)
    for panel in panels[-1]:
        panel.set_xlabel("TB/s (further right is faster)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle(f"Memory bandwidth on {measured['machine']}")
    figure.savefig(args.image, dpi=100)


if __name__ == "__main__":
    main()
