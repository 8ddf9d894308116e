"""Pascal VOC: one XML file an image, with boxes as pixel corners."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...utils.errors import InputError
from ..dataset import Kind
from ..files.bulk import map_files, or_error
from ..files.text import read_bytes
from ..limits import MAX_LABEL_FILE_BYTES
from .annotations import Annotations, Collector, class_name, is_set, number

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(files: Sequence[str]) -> Annotations:
    """Read one XML file an image. An object's parts are not objects."""
    collector = Collector(len(files))
    for image, root in enumerate(map_files(or_error(_parse), files, "Reading labels")):
        if isinstance(root, InputError):
            collector.problems.append((image, str(root)))
            continue
        for element in [*root.findall("size")[:1], *root.findall("object"), *root.findall("objects/object")]:
            line = int(element.attrib["line"])
            try:
                if element.tag == "size":
                    sides = [number(_text(element, side) or 0, f"<{side}>") for side in ("width", "height")]
                    collector.stated_sizes[image] = sides
                elif len(element):  # some tools write an empty <object/> for a background
                    collector.add(image, line, *_label(element))
            except ValueError as error:
                collector.problems.append((image, f"{files[image]}:{line}: {error}"))
    return collector.finish()


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _label(element: Element) -> tuple[str, list[float], Kind]:
    name, boxes = class_name(_text(element, "name")), element.findall("bndbox")
    if not name:
        raise ValueError("an <object> has no <name>")
    if len(boxes) != 1:
        raise ValueError(f"the object {name!r} has {len(boxes)} <bndbox> elements, not one")
    corners = [number(_text(boxes[0], corner), f"<{corner}>") for corner in _CORNERS]
    return name, corners, Kind.DIFFICULT if is_set(_text(element, "difficult"), "<difficult>") else Kind.OBJECT


def _parse(file: str) -> Element:
    """Return the <annotation> element. Tags are lower-cased, and each element has its `line` as an attribute."""
    data = read_bytes(file, MAX_LABEL_FILE_BYTES)
    # XML forbids space before its declaration, which is where a script's template often has some.
    blank_lines = data.count(b"\n", 0, len(data) - len(data.lstrip()))
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def line() -> str:
        return str(blank_lines + parser.CurrentLineNumber)

    def refuse_entity(*_: object) -> None:
        raise ValueError("entity declarations are not allowed")

    parser.buffer_text = True
    parser.StartElementHandler = lambda tag, _: builder.start(tag.lower(), {"line": line()})
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{file}:{line()}: is not valid UTF-8 XML: {str(error).partition(': line')[0]}") from error
    root = builder.close()
    if root.tag != "annotation":
        raise InputError(f"{file}: is not Pascal VOC: it starts with <{root.tag}>, not <annotation>")
    return root
