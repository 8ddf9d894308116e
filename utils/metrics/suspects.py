"""Labels that are probably wrong, found where a model's detections contradict them.

A model that was trained on mostly right labels learns the rule and not the slips, so this works on training images too.
Each score lies between 0 and 1, and says how firmly the model disagrees. It is not a probability.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..boxes import box_areas
from ..columns import Detection
from .matches import MATCH_IOU, NO_MATCH, Overlaps, by_confidence, classes_of, find_overlaps
from .truth import Truth, are_companions, companion_classes

MIN_SCORE = 0.1
NEARBY_IOU = 0.1
EVIDENCE_IOU = 0.3  # a box need not fit well to say what class an object is
DOUBT = 0.02  # the confidence that counts for a label by itself, so that faint detections overturn nothing
RIVALLING_SHARE = 0.5  # a label stands beside a detection if the model gives it this share of that one's confidence
USUAL_QUANTILE = 0.1  # a class's usual support is what all but this share of its labels have


class Fault(Enum):
    """What may be wrong with the labels."""

    WRONG_CLASS = "wrong class"
    MISSING = "missing"
    MISPLACED = "misplaced"
    SPURIOUS = "spurious"


class Suspect(NamedTuple):
    """One suspected fault."""

    image: int
    kind: Fault
    score: float
    label: int | None  # the class that is labelled
    suggestion: int | None  # the class that the model sees
    box: list[float]  # xyxy: the label's or, for a missing one, the model's
    suggested_box: list[float] | None = None  # for a misplaced label


class _Image(NamedTuple):
    """An image, and what the model sees on each of its objects. An object is known by the row of its first label."""

    number: int
    truth: Truth
    rows: np.ndarray  # (n, 6), most confident first
    overlaps: Overlaps
    objects: dict[int, list[int]]  # each object's classes
    support: dict[int, dict[int, float]]  # for each object, the highest confidence of each class on it


def find_suspects(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> list[Suspect]:
    """Return the suspects, most suspicious first. The (n, 6) detections should hold every class of every box."""
    companions = companion_classes(truths)
    images = [_look_at(number, *pair) for number, pair in enumerate(zip(truths, detections, strict=True))]
    usual_support = _usual_support(images)
    suspects: list[Suspect] = []
    for image in images:
        unlabelled = list(_unlabelled_detections(image, companions))
        misplaced = {tuple(suspect.box) for suspect in unlabelled if suspect.kind == Fault.MISPLACED}
        doubted = (_doubt(image, first, companions, usual_support) for first in image.objects)
        suspects += unlabelled
        suspects += [suspect for suspect in doubted if suspect and tuple(suspect.box) not in misplaced]
    listed = [suspect for suspect in suspects if suspect.score >= MIN_SCORE]
    return sorted(listed, key=lambda suspect: -suspect.score)


def _look_at(number: int, truth: Truth, all_rows: np.ndarray) -> _Image:
    rows = by_confidence(truth.scorable(all_rows))
    rows = rows[box_areas(rows[:, Detection.BOX]) > 0]
    objects = {labels[0]: truth.classes[labels].tolist() for labels in truth.objects()}
    overlaps = find_overlaps(truth, rows, NEARBY_IOU)
    overlaps = overlaps.where(np.isin(overlaps.label, list(objects)) | ~truth.countable[overlaps.label])

    # A detection speaks of the object that it fits best, and of any other that it fits well enough to match.
    on_objects = overlaps.where(truth.countable[overlaps.label])
    speaks = on_objects.iou >= MATCH_IOU
    speaks[np.unique(on_objects.detection, return_index=True)[1]] = True
    evidence = on_objects.where(speaks & (on_objects.iou >= EVIDENCE_IOU))
    support: dict[int, dict[int, float]] = {first: {} for first in objects}
    for first, (*_, confidence, index) in zip(evidence.label.tolist(), rows[evidence.detection].tolist(), strict=True):
        support[first].setdefault(int(index), confidence)
    return _Image(number, truth, rows, overlaps, objects, support)


def _usual_support(images: Sequence[_Image]) -> dict[int, float]:
    """Return the confidence with which the model sees even the harder objects of each class."""
    by_class = defaultdict(list)
    for image in images:
        for first, classes in image.objects.items():
            for index in classes:
                by_class[index].append(max(image.support[first].values(), default=0.0))
    return {index: float(np.quantile(values, USUAL_QUANTILE)) for index, values in by_class.items()}


def _doubt(
    image: _Image, first: int, companions: Set[tuple[int, int]], usual_support: dict[int, float]
) -> Suspect | None:
    """Return the strongest doubt about a labelled object: a wrong class, a further class, or nothing there at all."""
    classes, support = image.objects[first], image.support[first]
    box = image.truth.boxes[first].tolist()
    weakest = min(classes, key=lambda index: support.get(index, 0.0))
    own = support.get(weakest, 0.0)
    strongest = max(support.values(), default=0.0)
    doubts = [Suspect(image.number, Fault.SPURIOUS, usual_support[weakest] - strongest, weakest, None, box)]

    rival = next((index for index in support if index not in classes), None)  # the most confident comes first
    if rival is not None:
        fits_beside = all((rival, index) in companions for index in classes)
        if fits_beside and own >= RIVALLING_SHARE * support[rival]:
            doubts.append(Suspect(image.number, Fault.MISSING, support[rival], None, rival, box))
        else:
            lead = (support[rival] - own) / (support[rival] + own + DOUBT)
            doubts.append(Suspect(image.number, Fault.WRONG_CLASS, lead, weakest, rival, box))
    return max(doubts, key=lambda suspect: suspect.score)


def _unlabelled_detections(image: _Image, companions: Set[tuple[int, int]]) -> Iterator[Suspect]:
    """Yield a suspect for each detection that fits no label: its label is missing, or lies beside it."""
    truth, rows = image.truth, image.rows
    nearest = image.overlaps.first_per_detection()
    nearest_label = np.full(len(rows), NO_MATCH)
    nearest_label[nearest.detection] = nearest.label
    nearest_iou = np.zeros(len(rows))
    nearest_iou[nearest.detection] = nearest.iou

    fitting = image.overlaps.where(image.overlaps.iou >= MATCH_IOU)
    best_fit = np.zeros(len(truth.classes))  # the highest confidence that fits each label
    np.maximum.at(best_fit, fitting.label, rows[fitting.detection, Detection.CONFIDENCE])

    confident = rows[rows[:, Detection.CONFIDENCE] >= MIN_SCORE]
    unlabelled = (nearest_iou[: len(confident)] < MATCH_IOU) & ~_repeats(confident, companions)
    moved: set[int] = set()
    for row in np.flatnonzero(unlabelled):
        *box, confidence, predicted = rows[row].tolist()
        index, first = int(predicted), int(nearest_label[row])
        apart = 1 - float(nearest_iou[row])  # a box that overlaps a label may be the model's own poor fit to it
        lacks_a_detection = index in image.objects.get(first, []) and best_fit[first] < RIVALLING_SHARE * confidence
        if not lacks_a_detection:
            yield Suspect(image.number, Fault.MISSING, confidence * apart, None, index, box)
        elif first not in moved:
            moved.add(first)
            score = (confidence - float(best_fit[first])) * apart
            yield Suspect(image.number, Fault.MISPLACED, score, index, index, truth.boxes[first].tolist(), box)


def _repeats(rows: np.ndarray, companions: Set[tuple[int, int]]) -> np.ndarray:
    """Return (n,) bool: the detections that lie on a more confident one, unless both labels can be true together."""
    classes = classes_of(rows)
    pairs = _overlapping(rows, rows)
    pairs = pairs.where(pairs.label < pairs.detection)
    both_true = are_companions(classes[pairs.detection], classes[pairs.label], companions)
    return np.isin(np.arange(len(rows)), pairs.detection[~both_true])


def average_views(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pool the (n, 6) detections from two views of an image. Each gets the mean of the two views' confidences in it."""
    pooled = []
    for rows, others in ((first, second), (second, first)):
        pairs = _overlapping(rows, others)
        pairs = pairs.where(classes_of(rows)[pairs.detection] == classes_of(others)[pairs.label])
        other_confidence = np.zeros(len(rows))
        np.maximum.at(other_confidence, pairs.detection, others[pairs.label, Detection.CONFIDENCE])
        averaged = rows.copy()
        averaged[:, Detection.CONFIDENCE] = (rows[:, Detection.CONFIDENCE] + other_confidence) / 2
        pooled.append(averaged)
    return np.concatenate(pooled)


def _overlapping(rows: np.ndarray, others: np.ndarray) -> Overlaps:
    """Return the pairs of (n, 6) detections that fit each other. `others` take the place of labels."""
    boxes = others[:, Detection.BOX]
    never = np.zeros(len(others), bool)
    return find_overlaps(Truth(boxes, classes_of(others), box_areas(boxes), crowd=never, difficult=never), rows)
