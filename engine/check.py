"""A dataset's health: counts, box sizes, anchor fit, leaks between splits, and every problem."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from ..data.dataset import Dataset, Kind
from ..data.files.bulk import or_error
from ..data.images import read_image
from ..data.reading.read import describe_dataset, scan_splits
from ..data.reading.scanning import Scan
from ..models.spec import is_cfg, read_spec
from ..utils.anchors import MIN_RECALL, anchor_recall
from ..utils.console import log, progress
from ..utils.errors import InputError, as_input_error, first_few
from ..utils.files import write_text
from .options.check import CheckOptions
from .runs import create_run_folder

IMBALANCE_WORTH_A_WARNING = 10
TINY_BOX_PIXELS = 2
SHEET_IMAGES = 16
SHEET_SIDE = 640
MAX_LINES_PRINTED = 100  # of a section; report.txt has them all


@dataclass
class Report:
    """Errors stop training unless their images are skipped; warnings do not."""

    file: Path  # report.txt, beside the pictures
    datasets: dict[str, Dataset]  # each readable split, without its bad images
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    shared_images: list[tuple[str, str]] = field(default_factory=list)  # a train image and its twin in val or test
    anchor_recall: float | None = None


def check_dataset(options: CheckOptions) -> Report:
    anchors = _anchors(options.cfg)
    description = describe_dataset(options.data)
    scans = scan_splits(description, list(description.splits) or ["train"])
    datasets = {scan.split: scan.dataset for scan in scans if scan.dataset}
    report = Report(create_run_folder(options.project, options.name, options.exist_ok) / "report.txt", datasets)

    _note_findings(report, scans)
    unreadable = _compare_pixels(report)
    sections = [[str(description.source), *(scan.summary() for scan in scans if scan.dataset)]]
    if "val" not in description.splits:
        sections[0].append("There is no val split; train.py will hold out a share of the images.")
    if datasets:
        first = next(iter(datasets.values()))
        sections += [_class_table(datasets), [*_balance(report, first), *_boxes(report, first, anchors, options)]]
        report.warnings += _class_warnings(datasets)
        if not options.noplots:
            _draw(report, unreadable)
    report.errors, report.warnings = list(dict.fromkeys(report.errors)), list(dict.fromkeys(report.warnings))
    sections += [[f"warning: {line}" for line in report.warnings], [f"error: {line}" for line in report.errors]]
    sections.append([f"Errors: {len(report.errors):,}. Warnings: {len(report.warnings):,}."])
    _publish([section for section in sections if section], report.file)
    return report


def _anchors(cfg: str) -> np.ndarray:
    with as_input_error(cfg):
        if not is_cfg(cfg):
            return np.array(read_spec(cfg)["anchors"], float)
        from .weights.darknet import read_cfg  # loads torch

        return np.array(read_cfg(cfg)[0]["anchors"], float)


def _publish(sections: Sequence[list[str]], file: Path) -> None:
    def text(parts: Sequence[list[str]]) -> str:  # a file's name need not be valid Unicode
        return "\n\n".join(map("\n".join, parts)).encode(errors="backslashreplace").decode()

    write_text(file, text(sections) + "\n")
    limit = MAX_LINES_PRINTED
    shortened = [s if len(s) <= limit else [*s[:limit], f"and {len(s) - limit:,} more lines"] for s in sections]
    log.info(f"{text(shortened)} Saved in {file.parent}")


def _note_findings(report: Report, scans: Sequence[Scan]) -> None:
    for scan in scans:
        # Exports often name a test split that they lack, or whose labels are withheld, and training never reads it.
        harmless = scan.split == "test" and scan.dataset is None and len(scans) > 1
        (report.warnings if harmless else report.errors).extend(scan.findings.problems)
        report.warnings += [f"{file}: belongs to no image" for file in scan.findings.orphans]


def _pixel_digest(path: str) -> bytes:
    pixels = read_image(path)
    return hashlib.sha256(pixels.data).digest() + str(pixels.shape).encode()


def _compare_pixels(report: Report) -> set[str]:
    """Decode every image, to find damage that a header hides and pictures shared by splits. Return the damaged ones."""
    splits = {split: dataset.paths.tolist() for split, dataset in report.datasets.items()}
    paths = list(dict.fromkeys(path for own in splits.values() for path in own))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        results = progress(pool.map(or_error(_pixel_digest), paths), total=len(paths), desc="Decoding images")
        digests = dict(zip(paths, results, strict=True))
    damaged = {path: error for path, error in digests.items() if isinstance(error, InputError)}
    report.errors += map(str, damaged.values())
    in_train = {digests[path]: path for path in splits.get("train", ()) if path not in damaged}
    for split in sorted(splits.keys() - {"train"}, reverse=True):
        twins = [(in_train[digests[path]], path) for path in splits[split] if digests[path] in in_train]
        report.shared_images += twins
        if twins:
            share = f"{len(twins):,} of {len(splits[split]):,}"
            report.warnings.append(f"{share} {split} images are also in train, so {split} scores will be too high")
        if splits[split] != splits.get("train"):
            report.warnings += [f"{path}: is the same picture as {twin}" for twin, path in twins]
    return set(damaged)


def _class_table(datasets: Mapping[str, Dataset]) -> list[str]:
    names = next(iter(datasets.values())).names
    width = max(len(name) for name in [*names, "objects"])
    counts = np.stack([dataset.class_counts() for dataset in datasets.values()], 1).tolist()
    header = f"{'objects':>{width + 6}}" + "".join(f"{split:>10}" for split in datasets)
    return [header] + [
        f"{index:>5} {name:>{width}}" + "".join(f"{count:>10,}" for count in counts[index])
        for index, name in enumerate(names)
    ]


def _balance(report: Report, dataset: Dataset) -> Iterator[str]:
    counts = dataset.class_counts()
    if not counts.any():
        report.errors.append(f"the {next(iter(report.datasets))} split has no objects")
        return
    most, fewest = counts.argmax(), np.where(counts > 0, counts, np.inf).argmin()
    ratio = counts[most] / counts[fewest]
    yield f"Imbalance: {ratio:,.1f} to 1" + f" ({dataset.names[most]} to {dataset.names[fewest]})" * bool(ratio > 1)
    if ratio >= IMBALANCE_WORTH_A_WARNING:
        report.warnings.append(
            f"{dataset.names[fewest]!r} has {ratio:,.0f} times fewer objects than {dataset.names[most]!r}"
        )
    trained = dataset.kinds == Kind.OBJECT
    labels_an_object = np.bincount(dataset.opens_object()[trained].cumsum())[1:]
    yield f"Multi-label objects: {(labels_an_object > 1).sum():,} of {len(labels_an_object):,}"
    yield f"Background images: {len(dataset) - len(np.unique(dataset.image_of_row()[trained])):,} of {len(dataset):,}"
    if not trained.all():
        yield f"Crowd or difficult labels, left out of training and ignored in scoring: {(~trained).sum():,}"


def _boxes(report: Report, dataset: Dataset, anchors: np.ndarray, options: CheckOptions) -> Iterator[str]:
    sizes = dataset.box_sizes(options.imgsz)
    if not len(sizes):
        return
    low, middle, high = ("{:.0f}x{:.0f}".format(*pair) for pair in np.percentile(sizes, [5, 50, 95], axis=0))
    yield f"Box sizes at --imgsz {options.imgsz}: median {middle} pixels; 5th percentile {low}, 95th {high}"
    small, medium, large = np.bincount(np.digitize(sizes.prod(1), [32**2, 96**2]), minlength=3) / len(sizes)
    yield f"  small (under 32x32) {small:.0%}, medium {medium:.0%}, large (over 96x96) {large:.0%}"
    if tiny := (sizes.min(1) < TINY_BOX_PIXELS).sum():
        report.warnings.append(f"boxes under {TINY_BOX_PIXELS} pixels across at this --imgsz: {tiny:,}")
    if anchors.ndim:  # a model may give only a number of anchors, to be fitted
        report.anchor_recall = anchor_recall(sizes, anchors.reshape(-1, 2))
        refit = "; train.py will fit new ones" if report.anchor_recall < MIN_RECALL else ""
        yield f"Anchor fit: {report.anchor_recall:.1%} of objects match an anchor of {options.cfg}{refit}"


def _class_warnings(datasets: Mapping[str, Dataset]) -> Iterator[str]:
    names = next(iter(datasets.values())).names
    for split, dataset in datasets.items():
        if absent := [names[index] for index in np.flatnonzero(dataset.class_counts() == 0)]:
            yield f"classes with no objects in {split}: {first_few(absent, 20)}"
    first_spelling: dict[str, str] = {}
    for name in names:
        twin = first_spelling.setdefault(name.casefold().replace("_", " ").replace("-", " "), name)
        if twin != name:
            yield f"the classes {twin!r} and {name!r} may be one class, spelt two ways"


def _sample(dataset: Dataset, unreadable: set[str]) -> list[int]:
    """Choose images for a contact sheet: one for each of the rarest classes, then others spread over the split."""
    classes, rows = np.unique(dataset.labels[:, 0].astype(int), return_index=True)
    rarest_first = dataset.image_of_row()[rows[np.argsort(dataset.class_counts()[classes], kind="stable")]]
    spread = np.linspace(0, len(dataset) - 1, SHEET_IMAGES).round().astype(int)
    chosen = dict.fromkeys([*rarest_first[: SHEET_IMAGES // 2].tolist(), *spread.tolist()])
    return [index for index in chosen if dataset.paths[index] not in unreadable][:SHEET_IMAGES]


def _draw(report: Report, unreadable: set[str]) -> None:
    from ..utils.plotting.plots import plot_labels, plot_sheet  # loads matplotlib

    for split, dataset in report.datasets.items():
        images, rows, titles = [], [], []
        for index in _sample(dataset, unreadable):
            size = np.ceil(dataset.sizes[index] * SHEET_SIDE / dataset.sizes[index].max()).astype(int)
            pixels = read_image(dataset.paths[index], SHEET_SIDE)
            images.append(cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA))
            classes, centres, sides = np.split(dataset.targets(index), [1, 3], axis=1)
            corners = np.hstack([(centres - sides / 2) * size, (centres + sides / 2) * size])
            rows.append(np.hstack([corners, np.full_like(classes, np.nan), classes]))
            titles.append(os.path.basename(dataset.paths[index]))
        if images:
            plot_sheet(report.file.with_name(f"{split}_sheet.jpg"), images, rows, dataset.names, titles)
    dataset = next(iter(report.datasets.values()))
    if len(labels := dataset.labels[dataset.kinds == Kind.OBJECT]):
        plot_labels(report.file.with_name("labels.jpg"), labels, dataset.names)
