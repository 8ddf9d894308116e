"""Label files whose names match no image. Some say which image they are for; many of the rest mean a mistake."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...utils.errors import InputError
from ..files.bulk import map_files
from ..files.paths import folded, join, tidy
from ..files.scan_cache import cached
from ..formats.annotations import Column
from ..formats.base import ReadSettings
from ..formats.registry import PER_IMAGE_FORMATS, format_of
from .pairing import Pairs


def pair_by_stated_image(unlabelled: dict[str, int], pairs: Pairs, entry: str) -> int:
    """Give images, by their index in `pairs`, the unused label file that names them. Return how many got one."""
    files = [file for file in pairs.unused_files() if format_of(file).image_path]
    if not files:
        return 0
    stated = cached(f"stated images {entry}", files, lambda: {"paths": _stated_images(files)})["paths"]
    by_name = defaultdict(list)
    for image in unlabelled:
        by_name[folded(os.path.basename(image))].append(image)
    claims = defaultdict(list)
    for file, path in zip(files, stated, strict=True):
        exact = join(os.path.dirname(file), path)
        # A path that leads to another image is not stale, so its name alone proves nothing.
        images = [exact] if os.path.exists(exact) else by_name[folded(os.path.basename(path))]
        if len(images) == 1 and images[0] in unlabelled:
            claims[images[0]].append(file)
    for image, (first, *others) in claims.items():
        pairs.offer(unlabelled[image], first)
        if others:
            message = f"{first}: this or {others[0]} could hold the labels of {image}; keep one"
            pairs.problems.append((unlabelled[image], message))
    return len(claims)


def _stated_images(files: Sequence[str]) -> list[str]:
    def stated_image(file: str) -> str:
        image_path = format_of(file).image_path
        assert image_path is not None
        try:
            return tidy(image_path(file))
        except InputError:
            return ""

    return list(map_files(stated_image, files, "Reading labels"))


def report_mismatched_names(images: Sequence[str], unlabelled: dict[str, int], pairs: Pairs) -> None:
    """Refuse a folder's unlabelled images, if both they and its labels without images outnumber its pairs.

    Then one side has been renamed, and training would learn that the objects are background.
    """
    unlabelled_by_folder = defaultdict(list)
    for image in unlabelled:
        unlabelled_by_folder[image.rpartition(os.sep)[0]].append(image)
    unused = set(pairs.unused_files())
    if not unused:
        return
    image_counts = Counter(image.rpartition(os.sep)[0] for image in images)
    for folder, without_labels in unlabelled_by_folder.items():
        paired = max(pairs.match_counts[folder], image_counts[folder] - len(without_labels))
        files = [file for file in pairs.unmatched[folder] if file in unused]
        if min(len(without_labels), len(files)) <= paired:
            continue
        files = _with_objects(files)
        if len(files) <= paired:
            continue
        advice = "Give each label file its image's name. A background image may have an empty one"
        for image in without_labels:
            message = f"{image}: has no label file, while {files[0]} has no image. {advice}"
            pairs.problems.append((unlabelled[image], message))


def _with_objects(files: Sequence[str]) -> list[str]:
    """Leave out empty files, and notes that only have a label file's suffix."""
    found = []
    for label_format in PER_IMAGE_FORMATS:
        own = [file for file in files if format_of(file) is label_format]
        table = label_format.read(own, ReadSettings(has_keypoints=True)).table
        indices = set(table[:, Column.IMAGE].astype(int).tolist())
        found += [own[index] for index in sorted(indices)]
    return found
