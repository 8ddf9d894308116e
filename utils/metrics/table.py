"""Scores as a table for the console."""

from collections.abc import Sequence

from .comparison import Comparison
from .scores import ClassScore, Metrics

MAX_LISTED_CLASSES = 49  # more are listed only on request
COLUMN_GAP = 3


def lists_classes(class_count: int, scored_count: int, verbose: bool) -> bool:
    """Say whether a table gets a row for each of the classes that have objects."""
    return verbose or (class_count > 1 and scored_count <= MAX_LISTED_CLASSES)


def format_table(metrics: Metrics, verbose: bool = False) -> str:
    """Return the overall scores, and those of each class that has objects. Each row is at its own threshold."""
    scored = metrics.scored_classes
    objects = sum(score.objects for score in scored)
    rows = [
        ["class", "objects", "precision", "recall", "AP50", "AP", "threshold"],
        _row("all", objects, metrics, metrics.confidence),
    ]
    if lists_classes(len(metrics.classes), len(scored), verbose):
        for score in scored:
            rows.append(_row(score.name, score.objects, score, score.threshold))
    return aligned(rows)


def _row(name: str, objects: int, scores: Metrics | ClassScore, threshold: float | None) -> list[str]:
    return [
        name,
        str(objects),
        three_decimals(scores.precision),
        three_decimals(scores.recall),
        three_decimals(scores.ap50),
        three_decimals(scores.ap),
        three_decimals(threshold),
    ]


def format_comparison(comparison: Comparison, verbose: bool = False) -> str:
    """Return the differences between two models, overall and for each class that has objects."""
    differences = [("AP50, all", comparison.ap50), ("AP, all", comparison.ap)]
    class_count = len(comparison.classes)
    if lists_classes(class_count, class_count, verbose):
        differences += [(f"AP, {name}", difference) for name, difference in comparison.classes.items()]
    rows = [["score", "weights", "compare", "difference", "95% interval", "weights are"]]
    for title, one in differences:
        scores = three_decimals(one.score), three_decimals(one.other)
        rows.append([title, *scores, f"{one.difference:+.3f}", one.interval, one.verdict])
    return aligned(rows)


def three_decimals(value: float | None) -> str:
    """Return a score as text, or a dash if there is none."""
    return "-" if value is None else f"{value:.3f}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return cells as lines of text, with the first column aligned left and the others right."""
    columns = zip(*rows, strict=True)
    name_width, *widths = (max(map(len, column)) for column in columns)
    lines = []
    for name, *cells in rows:
        padded = (cell.rjust(width + COLUMN_GAP) for cell, width in zip(cells, widths, strict=True))
        lines.append(name.ljust(name_width) + "".join(padded))
    return "\n".join(lines)
