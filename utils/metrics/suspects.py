"""Labels that are probably wrong, found where a model's detections contradict them.

A model that was trained on mostly right labels learns the rule and not the slips, so this works on training images too.
Each score lies between 0 and 1, and says how firmly the model disagrees. It is not a probability.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..columns import Detection
from .evidence import Evidence, SeenObject, confident_rows, gather_evidence, overlapping
from .matches import MATCH_IOU, NO_MATCH, classes_of
from .truth import Truth, are_companions, companion_classes

MIN_SCORE = 0.1
CLEAR_LEAD = 0.5  # the rival class has about three times the confidence of the label
STRICTNESS_RANGE = (0.5, 2.0)  # of the power that a lead is raised to
TOP_QUANTILE = 0.9
DOUBT = 0.02  # the confidence that counts for a label by itself, so that faint detections overturn nothing
RIVALLING_SHARE = 0.5  # a label stands beside a detection if the model gives it this share of that one's confidence
USUAL_QUANTILE = 0.1  # a class's usual support is what all but this share of its labels have

Companions = Set[tuple[int, int]]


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


def find_suspects(truths: Sequence[Truth], detections: Sequence[np.ndarray]) -> list[Suspect]:
    """Return the suspects, most suspicious first. The (n, 6) detections should hold every class of every box."""
    companions = companion_classes(truths)
    images = []
    for image, (truth, rows) in enumerate(zip(truths, detections, strict=True)):
        images.append(gather_evidence(image, truth, rows))
    usual_support = _usual_support(images)

    suspects: list[Suspect] = []
    for evidence in images:
        unlabelled = list(_unlabelled_detections(evidence, companions))
        suspects += unlabelled
        misplaced = {tuple(suspect.box) for suspect in unlabelled if suspect.kind == Fault.MISPLACED}
        for seen in evidence.objects.values():
            if tuple(seen.box) not in misplaced:
                suspects.append(_doubt(evidence.image, seen, companions, usual_support))

    suspects = _weigh_wrong_classes(suspects, _top_confidence(images))
    listed = [suspect for suspect in suspects if suspect.score >= MIN_SCORE]
    return sorted(listed, key=lambda suspect: -suspect.score)


def _usual_support(images: Sequence[Evidence]) -> dict[int, float]:
    """Return the confidence with which the model sees even the harder objects of each class."""
    by_class = defaultdict(list)
    for evidence in images:
        for seen in evidence.objects.values():
            for class_index in seen.classes:
                by_class[class_index].append(seen.strongest)
    return {index: float(np.quantile(values, USUAL_QUANTILE)) for index, values in by_class.items()}


def _doubt(image: int, seen: SeenObject, companions: Companions, usual_support: dict[int, float]) -> Suspect:
    """Return the strongest doubt about a labelled object: a wrong class, a further class, or nothing there at all."""
    label = seen.weakest_class
    shortfall = usual_support[label] - seen.strongest
    spurious = Suspect(image, Fault.SPURIOUS, shortfall, label, None, seen.box)
    rival = seen.rival
    if rival is None:
        return spurious

    for_label = seen.confidence_in(label)
    for_rival = seen.confidence_in(rival)
    fits_beside = all((rival, own) in companions for own in seen.classes)
    if fits_beside and for_label >= RIVALLING_SHARE * for_rival:
        other_class = Suspect(image, Fault.MISSING, for_rival, None, rival, seen.box)
    else:
        lead = (for_rival - for_label) / (for_rival + for_label + DOUBT)
        other_class = Suspect(image, Fault.WRONG_CLASS, lead, label, rival, seen.box)
    return max(spurious, other_class, key=lambda suspect: suspect.score)


def _weigh_wrong_classes(suspects: Sequence[Suspect], top_confidence: float) -> list[Suspect]:
    """Turn each rival class's lead into a score, on the scale of the other kinds, whose scores are confidences.

    A wrong label gives the right class a clear lead. A model that mixes classes up gives leads of every size, so the
    more narrow leads there are, the closer to 1 a lead must be to count.
    """
    leads = np.array([suspect.score for suspect in suspects if suspect.kind == Fault.WRONG_CLASS])
    clear = np.count_nonzero(leads >= CLEAR_LEAD)
    narrow = np.count_nonzero(leads > 0) - clear
    strictness = float(np.clip((narrow + 1) / (clear + 1), *STRICTNESS_RANGE))

    weighed = []
    for suspect in suspects:
        if suspect.kind == Fault.WRONG_CLASS and suspect.score > 0:
            suspect = suspect._replace(score=top_confidence * suspect.score**strictness)
        weighed.append(suspect)
    return weighed


def _top_confidence(images: Sequence[Evidence]) -> float:
    """Return the confidence with which the model sees the clearest objects."""
    confidences = [seen.strongest for evidence in images for seen in evidence.objects.values()]
    if not confidences:
        return 0.0
    return float(np.quantile(confidences, TOP_QUANTILE))


def _unlabelled_detections(evidence: Evidence, companions: Companions) -> Iterator[Suspect]:
    """Yield a suspect for each detection that fits no label: its label is missing, or lies beside it."""
    rows = confident_rows(evidence.rows)
    nearest_labels, nearest_ious = _nearest_labels(evidence)
    fits_no_label = nearest_ious[: len(rows)] < MATCH_IOU
    best_fits = _best_fits(evidence)

    moved: set[int] = set()
    for row in np.flatnonzero(fits_no_label & ~_repeats(rows, companions)):
        *box, confidence, predicted = rows[row].tolist()
        class_index = int(predicted)
        label = int(nearest_labels[row])
        apart = 1 - float(nearest_ious[row])  # a box that overlaps a label may be the model's own poor fit to it

        seen = evidence.objects.get(label)
        if seen is None or class_index not in seen.classes or best_fits[label] >= RIVALLING_SHARE * confidence:
            yield Suspect(evidence.image, Fault.MISSING, confidence * apart, None, class_index, box)
        elif label not in moved:
            moved.add(label)
            score = (confidence - float(best_fits[label])) * apart
            yield Suspect(evidence.image, Fault.MISPLACED, score, class_index, class_index, seen.box, box)


def _nearest_labels(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Return each detection's nearest label, or NO_MATCH, and its IoU with that. Both are (n,)."""
    nearest = evidence.overlaps.first_per_detection()
    labels = np.full(len(evidence.rows), NO_MATCH)
    labels[nearest.detection] = nearest.label
    ious = np.zeros(len(evidence.rows))
    ious[nearest.detection] = nearest.iou
    return labels, ious


def _best_fits(evidence: Evidence) -> np.ndarray:
    """Return (labels,): the highest confidence that fits each label."""
    fitting = evidence.overlaps.where(evidence.overlaps.iou >= MATCH_IOU)
    confidences = evidence.rows[fitting.detection, Detection.CONFIDENCE]
    best = np.zeros(len(evidence.truth.classes))
    np.maximum.at(best, fitting.label, confidences)
    return best


def _repeats(rows: np.ndarray, companions: Companions) -> np.ndarray:
    """Return (n,) bool: the detections that lie on a more confident one, unless both labels can be true together."""
    classes = classes_of(rows)
    pairs = overlapping(rows, rows)
    pairs = pairs.where(pairs.label < pairs.detection)
    both_true = are_companions(classes[pairs.detection], classes[pairs.label], companions)
    repeats = np.zeros(len(rows), bool)
    repeats[pairs.detection[~both_true]] = True
    return repeats
