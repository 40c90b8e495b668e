"""Draws the suite's speed-ups.

python -m benchmarks.chart RESULTS.json CHART.svg
"""

import json
import sys
from pathlib import Path
from typing import Any

_TITLES = {
    "hifigan": "HiFi-GAN",
    "vgg19": "VGG-19",
    "resnet50": "ResNet-50",
    "shufflenet": "ShuffleNet",
    "minilm": "MiniLM-L6",
}
_COLOURS = ("#1f5fa8", "#7fb2e5", "#e08a2e", "#5aa469")


def draw(results: list[dict[str, Any]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(result["model"] for result in results))
    counts = sorted({result["threads"] for result in results})
    figure = Figure(figsize=(7.5, 1.3 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(counts)
    for series, threads in enumerate(counts):
        rows = [result for result in results if result["threads"] == threads]
        bars = axes.barh(
            [names.index(row["model"]) - 0.4 + (series + 0.5) * height for row in rows],
            [row["speedup"] for row in rows],
            height * 0.9,
            color=_COLOURS[series % len(_COLOURS)],
            label=f"{threads} thread{'s' * (threads > 1)}",
        )
        labels = [f"{row['speedup']:.2f}x  ({row['timings']['tvmflow']['p50_ms']:.1f} ms)" for row in rows]
        axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.axvline(1, color="#444444", linestyle="--", linewidth=1, label="the faster peer")
    axes.set_yticks(range(len(names)), [_TITLES.get(name, name) for name in names])
    axes.invert_yaxis()
    axes.set_xlim(0, 1.3 * max(1, *(result["speedup"] for result in results)))
    axes.set_xlabel(f"Speed relative to the faster of ONNX Runtime and OpenVINO ({results[0]['hardware']['name']})")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(counts) + 1, frameon=False)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "tvmflow", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
