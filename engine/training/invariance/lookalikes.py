"""Searching the background for mirror images of a class, such as the right arrows where only left ones are labelled."""

import cv2
import numpy as np

from ....data.dataset import Dataset
from ....data.loading.image_cache import Images
from ....utils.boxes import xywh_to_xyxy
from ....utils.class_lookup import NO_CLASS
from ....utils.columns import Label
from .crops import CONTEXT, Crops, Cutout, cut_out, join_cutouts, map_in_threads

SEARCHED_IMAGES = 32
TEMPLATE_SIDE = 16  # the image is reduced until the object is no larger
MAX_SEARCH_SIDE = 192
MIN_TEMPLATE_SIDE = 4
MIN_CORRELATION = 0.8  # the best of many places always resembles the template somewhat


def crops_with_lookalikes(dataset: Dataset, images: Images, class_index: int) -> Crops | None:
    """Return objects of one class and, as NO_CLASS, an unlabelled mirror image of each, or None if there is none."""
    rows = np.flatnonzero(dataset.is_trained() & (dataset.class_of_row() == class_index))
    rows = np.random.default_rng(0).permutation(rows)
    image_of_row = dataset.image_of_row()
    _, one_per_image = np.unique(image_of_row[rows], return_index=True)
    rows = rows[np.sort(one_per_image)][:SEARCHED_IMAGES]

    def object_and_lookalike(row: int) -> list[Cutout]:
        index = image_of_row[row]
        image = images[index]
        box = dataset.labels[row, Label.BOX]
        lookalike = find_mirror_image(image, box, dataset.labels[dataset.rows(index), Label.BOX])
        if lookalike is None:
            return []
        return cut_out(image, np.stack([box, lookalike]), seed=index)

    cutouts = map_in_threads(object_and_lookalike, rows)
    if not cutouts:
        return None
    pair_count = len(cutouts) // 2
    one_hot_classes = np.tile(np.eye(2, dtype=bool), (pair_count, 1))  # object, lookalike, object, ...
    return join_cutouts(cutouts, one_hot_classes, [class_index, NO_CLASS])


def find_mirror_image(image: np.ndarray, box: np.ndarray, labelled: np.ndarray) -> np.ndarray | None:
    """Return the box, centred outside the (n, 4) `labelled` ones, whose content looks like that of `box` mirrored.

    Boxes are normalised cx, cy, w, h. Returns None if no place is like it, or the object is too small to search for.
    """
    centre, size = np.split(box.astype(float), 2)
    height, width, _ = image.shape
    full_size = np.array([width, height])
    reduction = min(TEMPLATE_SIDE / (size * full_size).max(), MAX_SEARCH_SIDE / full_size.max(), 1)
    search_size = np.ceil(full_size * reduction).astype(int)
    template_size = np.ceil(size * search_size * CONTEXT).astype(int)
    if template_size.min() < MIN_TEMPLATE_SIDE or np.any(template_size >= search_size):
        return None

    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    reduced = cv2.resize(grey, search_size.tolist(), interpolation=cv2.INTER_AREA)
    template = cv2.getRectSubPix(reduced, template_size.tolist(), (centre * search_size - 0.5).tolist())
    scores = cv2.matchTemplate(reduced, cv2.flip(template, 1), cv2.TM_CCOEFF_NORMED)  # by the top-left corner

    corners = xywh_to_xyxy(labelled) * np.tile(search_size, 2) - np.tile(template_size, 2) / 2
    for left, top, right, bottom in corners.round().clip(min=0).astype(int).tolist():
        scores[top : bottom + 1, left : right + 1] = 0
    _, best_score, _, top_left = cv2.minMaxLoc(scores)
    if best_score < MIN_CORRELATION:
        return None
    found_centre = (top_left + template_size / 2) / search_size
    return np.concatenate([found_centre, size])
