"""Pascal VOC: one XML file per image, with boxes as pixel corners."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, TreeBuilder, indent
from xml.parsers import expat

from ...utils.errors import InputError
from ..dataset import Kind
from ..files.bulk import map_files, or_error
from ..files.text import read_bytes
from ..limits import MAX_LABEL_FILE_BYTES
from .annotations import Annotations, AnnotationsBuilder
from .base import BoxFormat, PerImageFormat, ReadSettings
from .geometry import box_around_rotated
from .values import class_name, is_set, number, rotation_degrees
from .writing import DatasetWriter, LabelledImage

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_OBJECT_TAG = re.compile(rb"<object[\s>]", re.IGNORECASE)


def read_voc(files: Sequence[str], _settings: ReadSettings) -> Annotations:
    """Read one XML file per image. An object's parts are not objects."""
    builder = AnnotationsBuilder(len(files))
    for image, root in enumerate(map_files(or_error(_parse), files, "Reading labels")):
        if isinstance(root, InputError):
            builder.problems.append((image, str(root)))
            continue
        sizes = root.findall("size")
        objects = root.findall("object") + root.findall("objects/object")
        for element in sizes[:1] + objects:
            line = int(element.attrib["line"])
            try:
                if element.tag == "size":
                    builder.stated_sizes[image] = _size(element)
                elif len(element):  # some tools write an empty <object/> for a background image
                    _add_object(builder, image, line, element)
            except ValueError as error:
                builder.problems.append((image, f"{files[image]}:{line}: {error}"))
    return builder.finish()


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _size(element: Element) -> list[float]:
    return [number(_text(element, side) or 0, f"<{side}>") for side in ("width", "height")]


def _add_object(builder: AnnotationsBuilder, image: int, line: int, element: Element) -> None:
    name = class_name(_text(element, "name"))
    if not name:
        raise ValueError("an <object> has no <name>")
    boxes = element.findall("bndbox")
    if len(boxes) != 1:
        raise ValueError(f"the object {name!r} has {len(boxes)} <bndbox> elements, not one")
    left, top, right, bottom = (number(_text(boxes[0], tag), f"<{tag}>") for tag in _CORNER_TAGS)
    box = left, top, right, bottom
    if degrees := _rotation(element):
        box = box_around_rotated(box, degrees)
        builder.repairs["rotated boxes read as upright ones"] += 1
    is_difficult = is_set(_text(element, "difficult"), "<difficult>")
    builder.add(image, line, name, box, Kind.DIFFICULT if is_difficult else Kind.OBJECT)


def _rotation(element: Element) -> float:
    """CVAT writes a rotated box as it was before turning about its centre, with the degrees among its attributes."""
    attributes = element.find("attributes")
    if attributes is None:
        return 0
    for attribute in attributes:
        if _text(attribute, "name") == "rotation":
            return rotation_degrees(_text(attribute, "value"))
    return 0


def _parse(file: str) -> Element:
    """Return the <annotation> element. Tags are lower-cased, and each element has its `line` as an attribute."""
    data = read_bytes(file, MAX_LABEL_FILE_BYTES)
    # XML forbids space before its declaration, which is where a script's template often has some.
    document = data.lstrip()
    blank_lines = data.count(b"\n", 0, len(data) - len(document))
    tree = TreeBuilder()
    parser = expat.ParserCreate()

    def line() -> str:
        return str(blank_lines + parser.CurrentLineNumber)

    def refuse_entity(*_: object) -> None:
        raise ValueError("entity declarations are not allowed")

    parser.buffer_text = True
    parser.StartElementHandler = lambda tag, _: tree.start(tag.lower(), {"line": line()})
    parser.EndElementHandler = lambda tag: tree.end(tag.lower())
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        reason = str(error).partition(": line")[0]
        raise InputError(f"{file}:{line()}: is not valid UTF-8 XML: {reason}") from error
    root = tree.close()
    if root.tag != "annotation":
        raise InputError(f"{file}: is not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    return root


def _is_empty(file: str) -> bool:
    return _OBJECT_TAG.search(read_bytes(file, MAX_LABEL_FILE_BYTES)) is None


class VocWriter(DatasetWriter):
    """JPEGImages/, Annotations/, and the list of images and the labelmap.txt that CVAT needs.

    Corners count from 0, as CVAT's do.
    """

    IMAGE_FOLDER = "JPEGImages"

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        super().__init__(root, names)
        self._label_folder = self._new_folder("Annotations")
        self._write_lines("labelmap.txt", (f"{name}:::" for name in self.names))  # no colour, parts or actions
        self._image_list = (self._new_folder("ImageSets/Main") / "train.txt").open("w", encoding="utf-8")

    def add(self, image: LabelledImage) -> None:
        annotation = Element("annotation")
        _add_fields(annotation, {"folder": self.IMAGE_FOLDER, "filename": image.file_name})
        _add_fields(SubElement(annotation, "size"), {"width": image.width, "height": image.height, "depth": 3})
        for label, corners in image.labels():
            element = SubElement(annotation, "object")
            _add_fields(element, {"name": self.names[label], "pose": "Unspecified", "truncated": 0, "difficult": 0})
            _add_fields(SubElement(element, "bndbox"), dict(zip(_CORNER_TAGS, corners, strict=True)))
        indent(annotation)
        ElementTree(annotation).write(self._label_folder / f"{image.stem}.xml", encoding="utf-8")
        self._image_list.write(f"{image.stem}\n")

    def close(self) -> None:
        self._image_list.close()


def _add_fields(parent: Element, fields: Mapping[str, object]) -> None:
    for tag, value in fields.items():
        SubElement(parent, tag).text = str(value)


VOC = PerImageFormat(
    name="VOC",
    suffix=".xml",
    box_format=BoxFormat.PIXEL_XYXY,
    read=read_voc,
    names_its_classes=True,
    is_empty=_is_empty,
)
