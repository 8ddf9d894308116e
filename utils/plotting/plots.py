"""The pictures of a run. Class and file names are shown as typed, never read as TeX."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from ..metrics.scores import CONFIDENCES, Metrics
from .drawing import draw_detections
from .fonts import font_for

SHEET_IMAGES = 16
SHEET_CELL = 400  # pixels
MAX_NAMED_CLASSES = 30


@contextmanager
def _figure(path: Path, size: tuple[float, float], texts: Sequence[str] = ()) -> Iterator[Figure]:
    """Yield a figure and save it. No pyplot, so no window and no global backend."""
    families = ["DejaVu Sans"]
    if not (text := "".join(texts)).isascii():
        font_manager.fontManager.addfont(font_for(text))
        families.append(font_manager.FontProperties(fname=font_for(text)).get_name())
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.family": families}):
        figure = Figure(size, dpi=110)
        yield figure
        figure.savefig(path)


def _short(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= 18 else name[:17] + "…" for name in names]


def plot_sheet(
    path: Path,
    images: Sequence[np.ndarray],
    rows: Sequence[np.ndarray],
    names: Sequence[str],
    titles: Sequence[str] | None = None,
) -> None:
    """Save a contact sheet of RGB images with their (n, 6) x1, y1, x2, y2, confidence (NaN for labels), class rows."""
    tiles = []
    for index, (image, found) in enumerate(zip(images, rows, strict=True)):
        scale = SHEET_CELL / max(image.shape[:2])
        size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
        scaled = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        tile = Image.fromarray(draw_detections(scaled, found * ([scale] * 4 + [1, 1]), names, line_thickness=1))
        if titles:
            font = ImageFont.truetype(font_for(titles[index]), 12)
            ImageDraw.Draw(tile).text(
                (3, size[1] - 3), titles[index][:50], "white", font, "ld", stroke_width=1, stroke_fill="black"
            )
        tiles.append(tile)
    columns = math.ceil(math.sqrt(len(tiles)))
    width, height = (max(tile.size[axis] for tile in tiles) + 4 for axis in (0, 1))
    sheet = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * height), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % columns * width + 2, index // columns * height + 2))
    sheet.save(path, quality=90)


def plot_labels(path: Path, labels: np.ndarray, names: Sequence[str]) -> None:
    """Plot class counts, centres and sizes of (n, 5) class, cx, cy, w, h labels, normalised."""
    with _figure(path, (13, 4.5), names) as figure:
        figure.subplots_adjust(0.06, 0.27, 0.98, 0.92, 0.25)
        counts, centres, sizes = figure.subplots(1, 3)
        by_class = np.bincount(labels[:, 0].astype(int), minlength=len(names))
        if len(names) <= MAX_NAMED_CLASSES:
            counts.bar(range(len(names)), by_class)
            counts.set_xticks(range(len(names)), _short(names), rotation=90, fontsize=8)
        else:
            counts.stairs(by_class, fill=True)
        counts.set(title="Labels a class")
        for axes, columns, title, x, y in (
            (centres, labels[:, 1:3], "Centres", "x", "y"),
            (sizes, labels[:, 3:5], "Sizes", "width", "height"),
        ):
            density = np.histogram2d(columns[:, 0], columns[:, 1], np.linspace(0, 1, 51))[0]
            axes.imshow(np.sqrt(density.T), cmap="Blues", origin="lower", extent=(0, 1, 0, 1))
            axes.set(title=title, xlabel=x, ylabel=y)
        centres.invert_yaxis()


def plot_curves(folder: Path, metrics: Metrics) -> None:
    """Save PR_curve.png, and P_, R_ and F1_curve.png against confidence, for the classes that have objects."""
    present = [index for index, score in enumerate(metrics.classes) if score.objects]
    names = _short([metrics.classes[index].name for index in present])
    precision, recall, f1 = metrics.curves[:, present]
    recalls = np.linspace(0, 1, 101)
    envelope = np.where(recall[:, None] >= recalls[:, None], precision[:, None], 0).max(2)
    reported = np.where(recall > 0, precision, np.nan)  # precision means nothing where nothing is found
    for file, x, lines, x_name, y_name in (
        ("PR_curve.png", recalls, envelope, "Recall", "Precision"),
        ("P_curve.png", CONFIDENCES, reported, "Confidence", "Precision"),
        ("R_curve.png", CONFIDENCES, recall, "Confidence", "Recall"),
        ("F1_curve.png", CONFIDENCES, f1, "Confidence", "F1"),
    ):
        with _figure(folder / file, (8, 5), names) as figure:
            axes = figure.add_axes((0.08, 0.11, 0.66, 0.82))
            named = len(names) <= 20
            drawn = axes.plot(x, lines.T, linewidth=1, color=None if named else "lightgrey")
            mean = axes.plot(x, np.ma.masked_invalid(lines).mean(0), "k", linewidth=2.5)
            axes.legend(mean + drawn * named, ["all classes", *names * named], loc=(1.02, 0), fontsize=8)
            axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel=x_name, ylabel=y_name, title=f"{y_name} at IoU 0.5")


def plot_confusion(path: Path, matrix: np.ndarray, names: Sequence[str]) -> None:
    """Plot (predicted, true) counts, each column coloured by its shares."""
    with _figure(path, (8, 7), names) as figure:
        axes: Any = figure.add_axes((0.2, 0.2, 0.78, 0.74))
        shares = matrix / np.maximum(matrix.sum(0), 1)
        figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="Share of the true class")
        if len(names) <= MAX_NAMED_CLASSES:
            ticks = [*_short(names), "background"]
            axes.set_xticks(range(len(ticks)), ticks, rotation=90, fontsize=8)
            axes.set_yticks(range(len(ticks)), ticks, fontsize=8)
            for row, column in np.argwhere(matrix):
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, matrix[row, column], ha="center", va="center", color=colour, fontsize=8)
        axes.set(xlabel="True", ylabel="Predicted", title="Confusion at confidence 0.25, IoU 0.5")


def plot_results(path: Path, history: Sequence[Mapping[str, float | None]]) -> None:
    """Plot the losses and metrics of results.csv's rows."""
    keys = [key for key in history[0] if key.startswith(("train/", "metrics/", "val/"))]
    with _figure(path, (14, 6)) as figure:
        figure.subplots_adjust(0.05, 0.08, 0.99, 0.94, 0.32, 0.32)
        for axes, key in zip(figure.subplots(2, 5).flat, keys, strict=True):
            axes.plot([row["epoch"] for row in history], np.array([row[key] for row in history], float), ".-")
            axes.set_title(key, fontsize=10)
