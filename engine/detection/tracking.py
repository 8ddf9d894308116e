"""`--track`: an id for each object, which follows it across the frames of a sequence, and a count of the objects."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from ...data.sources.frames import Frame
from ...data.sources.ultralytics_adapter import NO_TRACK, Tracker
from ...utils.boxes import box_iou
from ...utils.columns import Detection

# Suppression keeps a box per class, so one object can have two tracks. Boxes that overlap this much are one object.
SAME_OBJECT_IOU = 0.7


class Tracking:
    """One tracker per sequence. Each video or stream is a sequence, and so are the images of one folder."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self._names = names
        self._sequences: dict[str, _Sequence] = defaultdict(_Sequence)

    def update(self, frame: Frame, rows: np.ndarray) -> np.ndarray:
        """Return the ids (n,) of a frame's `Detection` rows."""
        name = frame.source.label
        if frame.number is None:
            name = os.path.dirname(name) or os.curdir
        return self._sequences[name].update(rows, frame.image.shape)

    def object_counts(self) -> dict[str, dict[str, int]]:
        """Return, for each sequence, how many objects of each class have had an id."""
        counts = {}
        for name, sequence in self._sequences.items():
            labels = sorted(sequence.object_classes())
            counts[name] = dict(Counter(self._names[label] for label in labels))
        return counts


class _Sequence:
    def __init__(self) -> None:
        self._tracker = Tracker()
        self._frames_seen: Counter[int] = Counter()  # by track id
        self._frames_as_duplicate: Counter[int] = Counter()  # by track id: the frames in which it lay on an older track
        self._label_votes: dict[int, Counter[int]] = defaultdict(Counter)  # by track id: the frames with each class

    def update(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        ids = self._tracker.update(rows, shape)
        tracked = ids != NO_TRACK
        track_ids, first_rows = np.unique(ids[tracked], return_index=True)
        self._frames_seen.update(track_ids.tolist())

        boxes = rows[tracked][first_rows, Detection.BOX]
        overlaps_older = np.tril(box_iou(boxes, boxes) > SAME_OBJECT_IOU, k=-1)
        self._frames_as_duplicate.update(track_ids[overlaps_older.any(1)].tolist())

        labels = rows[tracked, Detection.CLASS].astype(int)
        for track_id, label in zip(ids[tracked].tolist(), labels.tolist(), strict=True):
            self._label_votes[track_id][label] += 1
        return ids

    def object_classes(self) -> list[int]:
        """Return each object's commonest class and, where it has several labels, any other that it mostly had."""
        classes = []
        for track_id, votes in self._label_votes.items():
            half_its_frames = self._frames_seen[track_id] / 2
            if self._frames_as_duplicate[track_id] > half_its_frames:
                continue
            (commonest, _), *others = votes.most_common()
            classes.append(commonest)
            classes += [label for label, frames in others if frames > half_its_frames]
        return classes
