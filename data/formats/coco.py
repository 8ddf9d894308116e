"""COCO JSON: one file for many images, with boxes as pixel `x, y, w, h`."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from ...utils.errors import InputError, as_input_error
from ..dataset import Kind
from ..files.text import read_json, read_start
from ..limits import MAX_JSON_BYTES
from .annotations import NO_IMAGE, Annotations, AnnotationsBuilder
from .base import BoxFormat, LabelFormat, ReadSettings
from .geometry import Corners, box_around_points, box_around_rotated
from .values import class_name, is_set, number, rotation_degrees, shown
from .writing import PIXEL_DECIMALS, DatasetWriter, LabelledImage

JsonObject = dict[str, Any]
Value = TypeVar("Value")

_MAX_EXACT_ID = 2**53  # the table holds floats
_TOP_LEVEL_LIST = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')


def starts_like_coco(file: str) -> bool:
    """Say whether a JSON file may be COCO's, without parsing it."""
    try:
        return _TOP_LEVEL_LIST.search(read_start(file)) is not None
    except InputError:
        return True  # reading it will say what is wrong


def read_coco(files: Sequence[str], _settings: ReadSettings) -> Annotations:
    """Read the images, categories and boxes of one JSON file. A fault that no single image owns raises InputError."""
    (file,) = files
    document = read_json(file, MAX_JSON_BYTES, _without_mask)
    with as_input_error(file):
        images = _objects(document, "images")
        categories = _objects(document, "categories")
        labels = _objects(document, "annotations")
        names = _category_names(categories)
        image_indices = _indices_by_id(images, "image")
        file_names = [_text(image, "file_name", "image") for image in images]

    builder = AnnotationsBuilder(len(images))
    for index, image in enumerate(images):
        try:
            builder.stated_sizes[index] = [number(image.get(side) or 0, side) for side in ("width", "height")]
        except ValueError as error:
            builder.problems.append((index, f"{file}: image {file_names[index]}: {error}"))
    for position, label in enumerate(labels):
        label_id = label.get("id")
        if not isinstance(label_id, int) or abs(label_id) >= _MAX_EXACT_ID:
            label_id = position
        index = NO_IMAGE
        try:
            index = _look_up(label, "image_id", image_indices, "images")
            kind = _kind(label)
            name = _look_up(label, "category_id", names, "categories")
            box = _box(label)
            if degrees := _rotation(label):
                x, y, width, height = box
                box = _as_xywh(box_around_rotated((x, y, x + width, y + height), degrees))
                builder.repairs["rotated boxes read as upright ones"] += 1
            area = number(label.get("area") or 0, "area")
            builder.add(index, label_id, name, box, kind, area)
        except ValueError as error:
            builder.problems.append((index, f"{file}: annotation {label_id}: {error}"))

    annotations = builder.finish()
    annotations.file_names = file_names
    annotations.image_ids = list(image_indices)
    annotations.category_ids = {name: int(category_id) for category_id, name in names.items()}
    return annotations


def _without_mask(item: JsonObject) -> JsonObject:
    """Drop outlines as they are parsed: they are most of the memory that COCO's own files would take."""
    if item.get("bbox"):
        item.pop("segmentation", None)
        item.pop("keypoints", None)
    return item


def _objects(document: object, key: str) -> list[JsonObject]:
    items = document.get(key) if isinstance(document, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"is not a COCO detection dataset: it has no {key!r} list of objects")
    return items


def _identifier(value: object, what: str) -> int | str:
    """Tools write one id as 7, 7.0 or "7", even within a file."""
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str):
        return int(value) if value.isdecimal() else value
    raise ValueError(f"{what} is {shown(value)}, not a whole number or text")


def _indices_by_id(items: Sequence[JsonObject], what: str) -> dict[int | str, int]:
    indices: dict[int | str, int] = {}
    for index, item in enumerate(items):
        item_id = _identifier(item.get("id"), f"the id of {what} {shown(item)}")
        if item_id in indices:
            raise ValueError(f"{what} id {item_id!r} is given twice")
        indices[item_id] = index
    return indices


def _text(item: JsonObject, key: str, what: str) -> str:
    value = item.get(key)
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{what} {shown(item)} has no {key}")
    return str(value).strip()


def _category_names(categories: Sequence[JsonObject]) -> dict[int | str, str]:
    """Return each category's name by its id. No two are the same."""
    names: dict[int | str, str] = {}
    for category_id, index in _indices_by_id(categories, "category").items():
        if not isinstance(category_id, int):
            raise ValueError(f"category id {shown(category_id)} is not a whole number")
        names[category_id] = class_name(_text(categories[index], "name", "category"))
    # Roboflow's unused first category often has a real class's name. The last category with a name keeps it.
    still_to_come = Counter(names.values())
    for category_id, name in sorted(names.items()):
        still_to_come[name] -= 1
        if still_to_come[name]:
            names[category_id] = f"{name} ({category_id})"
    return names


def _look_up(label: JsonObject, key: str, known: Mapping[int | str, Value], where: str) -> Value:
    wanted = _identifier(label.get(key), key)
    if wanted not in known:
        raise ValueError(f"{key} {shown(wanted)} is not among the {where}")
    return known[wanted]


def _kind(label: JsonObject) -> Kind:
    """CVAT sets `iscrowd` on every brush mask, to say how it is stored. Its labels all have an `occluded` attribute."""
    is_crowd = is_set(label.get("iscrowd"), "iscrowd")
    if is_crowd and "occluded" not in _attributes(label):
        return Kind.CROWD
    return Kind.OBJECT


def _attributes(label: JsonObject) -> JsonObject:
    attributes = label.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _rotation(label: JsonObject) -> float:
    """CVAT writes a rotated box as it was before turning about its centre, with the degrees among its attributes."""
    if "attributes" not in label or not label.get("bbox"):
        return 0
    return rotation_degrees(_attributes(label).get("rotation"))


def _box(label: JsonObject) -> list[float]:
    """Return `x, y, w, h` from the label's box or, if that is empty, from its polygons."""
    box = label.get("bbox")
    if isinstance(box, list) and len(box) == 4:
        return [number(value, "the bbox value") for value in box]
    polygons = label.get("segmentation")
    if not box and isinstance(polygons, list) and all(map(_is_polygon, polygons)):
        coordinates = [number(value, "the segmentation value") for polygon in polygons for value in polygon]
        if coordinates:
            return _as_xywh(box_around_points(coordinates))
    raise ValueError(f"bbox is {shown(box)}, not [x, y, width, height]")


def _is_polygon(value: object) -> bool:
    return isinstance(value, list) and len(value) % 2 == 0


def _as_xywh(box: Corners) -> list[float]:
    left, top, right, bottom = box
    return [left, top, right - left, bottom - top]


class CocoWriter(DatasetWriter):
    """images/ and annotations/instances_train.json. Every id counts from 1, since some tools take 0 for none."""

    IMAGE_FOLDER = "images"

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        super().__init__(root, names)
        self._path = self._new_folder("annotations") / "instances_train.json"
        self._images = _JsonList(root)
        self._labels = _JsonList(root)

    def add(self, image: LabelledImage) -> None:
        image_id = self._images.append({"file_name": image.file_name, "width": image.width, "height": image.height})
        for label, (left, top, right, bottom) in image.labels():
            width = round(right - left, PIXEL_DECIMALS)
            height = round(bottom - top, PIXEL_DECIMALS)
            annotation = {
                "image_id": image_id,
                "category_id": label + 1,
                "bbox": [left, top, width, height],
                "area": round(width * height, PIXEL_DECIMALS),
                "iscrowd": 0,
                "segmentation": [],
            }
            self._labels.append(annotation)

    def close(self) -> None:
        categories = [{"id": index, "name": name, "supercategory": ""} for index, name in enumerate(self.names, 1)]
        with self._path.open("w") as file:
            file.write(f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n"images": ')
            self._images.move_to(file)
            file.write(',\n"annotations": ')
            self._labels.move_to(file)
            file.write("}\n")


class _JsonList:
    """A list of numbered objects that grows in a temporary file."""

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile("w+", dir=folder)  # noqa: SIM115  # `move_to` closes it
        self._count = 0

    def append(self, item: JsonObject) -> int:
        """Add an object, and return the id that it was given."""
        separator = ",\n" if self._count else "\n"
        self._count += 1
        self._file.write(separator + json.dumps({"id": self._count, **item}))
        return self._count

    def move_to(self, file: IO[str]) -> None:
        with self._file:
            self._file.seek(0)
            file.write("[")
            shutil.copyfileobj(self._file, file)
            file.write("]")


COCO = LabelFormat(
    name="COCO",
    suffix=".json",
    box_format=BoxFormat.PIXEL_XYWH,
    read=read_coco,
    location="{file}: annotation {location}",
)
