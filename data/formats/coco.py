"""COCO JSON: one file for many images, with boxes as pixel `x, y, w, h`."""

import json
import math
from collections import Counter
from typing import Any

from ...utils.errors import InputError, as_input_error
from ..dataset import Kind
from ..files.text import read_text
from ..limits import MAX_JSON_BYTES
from .annotations import Annotations, Collector, class_name, is_set, number, shown

_MAX_EXACT_ID = 2**53


def read_coco(file: str) -> Annotations:
    """Read the images, categories and boxes of a JSON file. A fault that no single image owns raises InputError."""
    images, categories, labels = _lists(file)
    with as_input_error(file):
        names = _category_names(categories)
        image_index = _positions(images, "image")
        file_names = [_text(image, "file_name", "image") for image in images]
    collector = Collector(len(images))
    for index, image in enumerate(images):
        try:
            collector.stated_sizes[index] = [number(image.get(side) or 0, side) for side in ("width", "height")]
        except ValueError as error:
            collector.problems.append((index, f"{file}: image {file_names[index]}: {error}"))
    for position, label in enumerate(labels):
        own_id, index = label.get("id"), -1
        place = own_id if isinstance(own_id, int) and abs(own_id) < _MAX_EXACT_ID else position
        try:
            index = _look_up(label, "image_id", image_index, "images")
            kind = Kind.CROWD if is_set(label.get("iscrowd"), "iscrowd") else Kind.OBJECT
            name = _look_up(label, "category_id", names, "categories")
            box = _box(label)
            if degrees := _rotation(label):
                box = _enclosing(box, degrees)
                collector.repairs["rotated boxes read as upright ones"] += 1
            collector.add(index, place, name, box, kind, number(label.get("area") or 0, "area"))
        except ValueError as error:
            collector.problems.append((index, f"{file}: annotation {place}: {error}"))
    annotations = collector.finish()
    annotations.file_names, annotations.image_ids = file_names, list(image_index)
    annotations.category_ids = {name: key for key, name in names.items()}
    return annotations


def _lists(file: str) -> list[list[dict[str, Any]]]:
    text = read_text(file, MAX_JSON_BYTES)
    try:
        document = json.loads(text, object_hook=_without_mask)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}:{error.lineno}: is not valid JSON at column {error.colno}: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: is not valid JSON: {error}") from error
    keys = ("images", "categories", "annotations")
    for key in keys:
        items = document.get(key) if isinstance(document, dict) else None
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InputError(f"{file}: is not a COCO detection dataset: it has no {key!r} list of objects")
    return [document[key] for key in keys]


def _without_mask(item: dict[str, Any]) -> dict[str, Any]:
    """Drop outlines as they are parsed: they are most of the memory that COCO's own files would take."""
    if item.get("bbox"):
        item.pop("segmentation", None)
        item.pop("keypoints", None)
    return item


def _identifier(value: object, what: str) -> int | str:
    """Tools write one id as 7, 7.0 or "7", even within a file."""
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    if isinstance(value, str):
        return int(value) if value.isdecimal() else value
    raise ValueError(f"{what} is {shown(value)}, not a whole number or text")


def _positions(items: list[dict[str, Any]], what: str) -> dict[int | str, int]:
    positions: dict[int | str, int] = {}
    for position, item in enumerate(items):
        key = _identifier(item.get("id"), f"the id of {what} {shown(item)}")
        if positions.setdefault(key, position) != position:
            raise ValueError(f"{what} id {key!r} is given twice")
    return positions


def _text(item: dict[str, Any], key: str, what: str) -> str:
    value = item.get(key)
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{what} {shown(item)} has no {key}")
    return str(value).strip()


def _category_names(categories: list[dict[str, Any]]) -> dict[int, str]:
    names = {}
    for key, position in _positions(categories, "category").items():
        if not isinstance(key, int):
            raise ValueError(f"category id {shown(key)} is not a whole number")
        names[key] = class_name(_text(categories[position], "name", "category"))
    # Roboflow's unused first category often has a real class's name. The last of a name keeps it.
    still_to_come = Counter(names.values())
    for key in sorted(names):
        still_to_come[names[key]] -= 1
        if still_to_come[names[key]]:
            names[key] += f" ({key})"
    return names


def _look_up(label: dict[str, Any], key: str, known: dict[Any, Any], where: str) -> Any:
    wanted = _identifier(label.get(key), key)
    if wanted not in known:
        raise ValueError(f"{key} {shown(wanted)} is not among the {where}")
    return known[wanted]


def _rotation(label: dict[str, Any]) -> float:
    """CVAT writes a rotated box as it was before turning about its centre, with the degrees among its attributes."""
    attributes = label.get("attributes")
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else None
    return degrees % 180 if isinstance(degrees, float) and label.get("bbox") else 0


def _enclosing(box: list[float], degrees: float) -> list[float]:
    x, y, width, height = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = width * cos + height * sin, width * sin + height * cos
    return [x + (width - across) / 2, y + (height - down) / 2, across, down]


def _box(label: dict[str, Any]) -> list[float]:
    box, outlines = label.get("bbox"), label.get("segmentation")
    if isinstance(box, list) and len(box) == 4:
        return [number(value, "the bbox value") for value in box]
    if not box and isinstance(outlines, list) and all(isinstance(o, list) and len(o) % 2 == 0 for o in outlines):
        points = [number(value, "the segmentation value") for outline in outlines for value in outline]
        if points and math.isfinite(sum(points)):
            left, top = min(points[::2]), min(points[1::2])
            return [left, top, max(points[::2]) - left, max(points[1::2]) - top]
    raise ValueError(f"bbox is {shown(box)}, not [x, y, width, height]")
