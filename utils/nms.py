"""From decoded boxes to detections: confidence thresholds and non-maximum suppression. Limits are counts, not time."""

from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from .boxes import box_iou, xywh_to_xyxy

MAX_CANDIDATES = 30_000  # an image; the most confident are kept


class Detections(NamedTuple):
    """One image's detections, most confident object first."""

    rows: np.ndarray  # (n, 6) float32: x1, y1, x2, y2, confidence, class
    scores: np.ndarray  # (n, classes) float32: every class's confidence for the row's box


@dataclass(frozen=True)
class Suppression:
    """How boxes become detections.

    `labels` is "best" for each box's best class; "each" for every class over its threshold, each suppressed on its
    own, as validation does; or "together" for multi-label objects: boxes that overlap and share a label are
    suppressed first, and each survivor then gives one adjacent row a label. There `max_det` counts boxes.
    """

    conf: float | Sequence[float] = 0.25  # one threshold, or one a class
    iou: float = 0.45
    classes: Sequence[int] | None = None
    agnostic: bool = False
    labels: Literal["best", "each", "together"] = "best"
    max_det: int = 300

    @property
    def min_conf(self) -> float:
        """No box at or below this objectness can be detected."""
        return float(np.min(self.conf))

    def __call__(self, images: Tensor, decoded: Tensor, batch_size: int) -> list[Detections]:
        """Reduce a batch's candidates: image indices (n,) and rows (n, 5 + nc) of cx, cy, w, h, objectness, classes."""
        decoded = decoded.detach().float()
        scores = decoded[:, 4:5] * decoded[:, 5:] if decoded.shape[1] > 6 else decoded[:, 4:5]
        kept = ((scores.amax(1) > self.min_conf) & decoded[:, :4].isfinite().all(1)).nonzero()[:, 0]
        kept = kept[images[kept].argsort(stable=True)]
        starts = np.searchsorted(images[kept].cpu().numpy(), np.arange(1, batch_size))
        boxes, confidences = (np.split(values.cpu().numpy(), starts) for values in (decoded[kept, :4], scores[kept]))
        return [self._one_image(xywh_to_xyxy(b), s) for b, s in zip(boxes, confidences, strict=True)]

    def _one_image(self, boxes: np.ndarray, scores: np.ndarray) -> Detections:
        wanted = scores > np.asarray(self.conf, np.float32)
        if self.labels == "best":
            wanted &= np.arange(scores.shape[1]) == (scores * wanted).argmax(1)[:, None]
        if self.labels == "together":
            box, label = self._whole_objects(boxes, scores, wanted)
        else:
            box, label = self._single_labels(boxes, scores, wanted & self._asked_for(scores.shape[1]))
        rows = np.column_stack([boxes[box], scores[box, label], label]).astype(np.float32)
        return Detections(rows, scores[box])

    def _asked_for(self, class_count: int) -> np.ndarray:
        return np.isin(np.arange(class_count), range(class_count) if self.classes is None else self.classes)

    def _single_labels(self, boxes: np.ndarray, scores: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
        candidates = np.flatnonzero(wanted)
        confidences = scores.ravel()[candidates]
        # Greedy suppression of the best few is the start of that of them all, so look no further than needed.
        count = 2 * self.max_det
        while True:
            box, label = np.divmod(candidates[_highest(confidences, min(count, MAX_CANDIDATES))], scores.shape[1])
            kept = _greedy(boxes[box], label * (not self.agnostic), self.iou)[: self.max_det]
            if len(kept) == self.max_det or count >= min(len(candidates), MAX_CANDIDATES):
                return box[kept], label[kept]
            count *= 3

    def _whole_objects(self, boxes: np.ndarray, scores: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
        shown = wanted & self._asked_for(scores.shape[1])
        pending = np.flatnonzero(shown.any(1))
        pending = pending[_highest((scores * wanted)[pending].max(1), MAX_CANDIDATES)]
        kept: list[int] = []
        while len(pending) and len(kept) < self.max_det:
            best, pending = pending[0], pending[1:]
            kept.append(best)
            rivals = np.flatnonzero(box_iou(boxes[[best]], boxes[pending])[0] > self.iou)
            if not self.agnostic:
                rivals = rivals[(wanted[pending[rivals]] & wanted[best]).any(1)]
            pending = np.delete(pending, rivals)
        rank, label = shown[kept].nonzero()
        box = np.array(kept, int)[rank]
        order = np.lexsort([-scores[box, label], rank])
        return box[order], label[order]


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest values, highest first; ties go to the earlier."""
    if count >= len(values):
        return np.argsort(-values, kind="stable")
    above = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return above[np.argsort(-values[above], kind="stable")[:count]]


def _greedy(boxes: np.ndarray, groups: np.ndarray, max_iou: float) -> np.ndarray:
    """Return the survivors among (n, 4) xyxy boxes, given best first; a box suppresses only within its group."""
    # OpenCV's is as quick as torchvision's, whose import takes longer than a small job does.
    rectangles = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(np.float64)
    ranks = np.arange(len(boxes), 0, -1, dtype=np.float32)
    order = groups.argsort(kind="stable")
    kept = np.zeros(len(boxes), bool)
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):  # one call would compare all pairs
        kept[members[list(cv2.dnn.NMSBoxes(rectangles[members], ranks[members], 0, max_iou))]] = True  # type: ignore[arg-type]
    return np.flatnonzero(kept | (rectangles[:, 2:].min(1) <= 0))  # OpenCV takes all empty boxes for one


def dense_candidates(decoded: Tensor, min_objectness: float) -> tuple[Tensor, Tensor]:
    """Return the image indices (n,) and rows (n, 5 + nc) of the (batch, boxes, 5 + nc) boxes above an objectness."""
    images, boxes = (decoded[..., 4] > min_objectness).nonzero(as_tuple=True)
    return images, decoded[images, boxes]


def _class_indices(classes: Any) -> list[int]:
    listed = classes.tolist() if isinstance(classes, Tensor) else list(classes) if isinstance(classes, Set) else classes
    indices = np.ravel(listed)
    if indices.dtype.kind not in "iuf":
        raise ValueError(f"a prediction has no class names, so `classes` takes indices, not {classes!r}")
    return indices.tolist()


def non_max_suppression(
    prediction: Any,
    conf_thres: float = 0.25,
    iou_thres: float = 0.45,
    classes: Collection[int] | None = None,
    agnostic: bool = False,
    multi_label: bool = False,
    labels: Sequence[Any] = (),
    max_det: int = 300,
    nm: int = 0,
) -> list[Tensor]:
    """Return (n, 6) a picture: x1, y1, x2, y2, confidence, class, on the prediction's device.

    `prediction` is (batch, boxes, 5 + nc) with cx, cy, w, h boxes, or a model's evaluation tuple. `multi_label` keeps
    every class over the threshold. `labels` and `nm` only hold their places in ultralytics/yolov3's signature.
    """
    decoded = torch.as_tensor(prediction[0] if isinstance(prediction, tuple | list) else prediction)
    if decoded.ndim != 3 or decoded.shape[2] < 6:
        raise ValueError(f"a prediction is (batch, boxes, 5 + classes) from model.eval(), not {tuple(decoded.shape)}")
    if not (0 <= conf_thres <= 1 and 0 <= iou_thres <= 1):
        raise ValueError(f"thresholds are between 0 and 1, not conf_thres={conf_thres} and iou_thres={iou_thres}")
    if len(labels) or nm:
        raise ValueError("hybrid labels (`labels`) and mask outputs (`nm`) are not supported")
    if max_det < 0:
        raise ValueError(f"max_det is 0 or more, not {max_det}")
    indices = None if classes is None else _class_indices(classes)
    mode: Any = "best" if not multi_label else "together" if agnostic else "each"
    suppress = Suppression(conf_thres, iou_thres, indices, agnostic, mode, max_det)
    found = suppress(*dense_candidates(decoded, conf_thres), len(decoded))
    return [torch.from_numpy(detections.rows).to(decoded.device) for detections in found[: len(decoded)]]
