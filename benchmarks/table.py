"""What every suite shares: the sides, a scratch folder, and the rows of the Markdown table."""

import argparse
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from .sides import ROOT, Run, Side

MODELS = ("yolov3", "yolov3-tiny", "yolov3-slim")
COLUMNS = ("Work", "Ours", "ultralytics/yolov3", "Ratio", "ultralytics", "Ratio")


def print_row(*cells: str) -> None:
    """Print these cells, and empty ones for the remaining columns."""
    padding = [""] * (len(COLUMNS) - len(cells))
    print(f"| {' | '.join([*cells, *padding])} |", flush=True)


def print_header() -> None:
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))


def cost(run: Run) -> str:
    return f"{run.seconds:.3g} s, {run.megabytes:,.0f} MB"


class Bench:
    """Runs a measurement on each side that was asked for, and prints its row."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.device = "cpu" if options.device == "cpu" else f"cuda:{options.device}"
        self.ours = Side("ours", ROOT, scratch, options.threads)
        self.peer = None
        if options.peer:
            self.peer = Side("peer", options.peer.resolve(), scratch, options.threads)
        self.ultralytics = None
        if options.ultralytics:
            self.ultralytics = Side("ultralytics", scratch, scratch, options.threads)

    def wants(self, title: str) -> bool:
        return re.search(self.options.only, title) is not None

    def row(
        self,
        title: str,
        measure: Callable[[Side], Run],
        with_ultralytics: bool = False,
        repeats: int = 1,
    ) -> Run | None:
        """Measure the sides in turn, print each one's median, and return ours. None if --only leaves the row out."""
        if not self.wants(title):
            return None
        others = [self.peer]
        if with_ultralytics:
            others.append(self.ultralytics)
        runs: dict[Side, list[Run]] = {side: [] for side in (self.ours, *others) if side}
        for _ in range(repeats):
            for side, side_runs in runs.items():
                side_runs.append(measure(side))
        medians = {side: sorted(side_runs)[repeats // 2] for side, side_runs in runs.items()}

        ours = medians[self.ours]
        cells = [title, cost(ours)]
        for side in others:
            if side:
                ratio = medians[side].seconds / ours.seconds
                cells += [cost(medians[side]), f"**{ratio:.1f}x**"]
            else:
                cells += ["", ""]
        print_row(*cells)
        return ours

    def timed_row(self, title: str, work: str, with_ultralytics: bool = False, **keywords: object) -> Run | None:
        """Print the row of one work of workloads.py."""
        return self.row(title, lambda side: side.timed(work, **keywords), with_ultralytics)

    def amp_flags(self, side: Side) -> list[str]:
        if side is self.ours:
            return ["--amp", self.options.amp]
        return []

    def copy_of_data(self) -> Path:
        """Return the YAML of a copy of --data's folder, with the `path` that the peers need."""
        folder = shutil.copytree(self.options.data.parent, self.scratch / "real", dirs_exist_ok=True)
        text = self.options.data.read_text().replace("../", "")
        copy = folder / "copy.yaml"
        copy.write_text(f"{text}\npath: {folder}\n")
        return copy
