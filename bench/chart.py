"""Draw the races of search and classification that `pytest bench --ratios FILE` recorded.

python bench/chart.py FILE docs/speed.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

SHOWN = ("search", "cosine search", "fit and", "one query", "predict on")


def main(ratios_file, picture):
    lines = Path(ratios_file).read_text().splitlines()
    latest = {race["title"]: race for race in map(json.loads, lines)}
    races = [race for title, race in latest.items() if title.startswith(SHOWN)]
    ratios = [min(race["peers"].values()) / race["ours"] for race in races]
    figure = Figure((8, 0.2 * len(races) + 1), layout="constrained")
    ax, places = figure.subplots(), range(len(races))
    colours = [
        "C0" if ratio >= race["target"] else "C1" for ratio, race in zip(ratios, races, strict=True)
    ]
    ax.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours)
    for place, ratio, race in zip(places, ratios, races, strict=True):
        ax.text(1.06 * max(ratio, race["target"]), place, f"{ratio:.1f}", size=8, va="center")
    ax.plot([race["target"] for race in races], places, "k|")
    ax.set_yticks(places, [race["title"] for race in races], size=8)
    ax.set(xscale="log", xlim=(min(1, 0.9 * min(ratios)), 1.4 * max(ratios)), ylim=(len(races), -1))
    ax.set_xticks([1, 2, 4, 8, 16, 32], ["1", "2", "4", "8", "16", "32"])
    ax.set_xlabel("Times the fastest peer's speed (| is the target)")
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
