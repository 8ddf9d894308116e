"""Writes tiny datasets for the tests of the readers."""

import json

import numpy as np
import pytest
from PIL import Image

from yolov3 import InputError, read_dataset

WIDTH, HEIGHT = 80, 40
NAMES = ["ant", "bee", "stag beetle"]
YAML = "train: images/train\nval: images/val\nnames: [ant, bee, stag beetle]\n"

# Two objects on an 80x40 image: as the answer, and in each format.
OBJECTS = [((0.25, 0.5, 0.25, 0.5), [0]), ((0.75, 0.25, 0.125, 0.25), [1])]
ROWS = "0 0.25 0.5 0.25 0.5\n1 0.75 0.25 0.125 0.25\n"
VOC_BOXES = [("ant", (10, 10, 30, 30)), ("bee", (55, 5, 65, 15))]
COCO_BOXES = [(1, [10, 10, 20, 20]), (5, [55, 5, 10, 10])]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def picture(path, size=(WIDTH, HEIGHT), seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)).save(path, **options)
    return path


def labelled(root, name, rows=ROWS, split="train", seed=0):
    image = picture(root / "images" / split / name, seed=seed)
    write((root / "labels" / split / name).with_suffix(".txt"), rows)
    return image


def yolo_dataset(root, rows=ROWS, yaml=YAML):
    labelled(root, "a.jpg", rows)
    labelled(root, "v.jpg", split="val", seed=1)
    return write(root / "data.yaml", yaml)


def voc_xml(boxes=VOC_BOXES, size=(WIDTH, HEIGHT), extra=""):
    """Return an annotation whose objects are on lines 3, 4, ... `extra` goes into the last one."""
    lines = ["<annotation>", f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"]
    for index, (name, corners) in enumerate(boxes, 1):
        box = "".join(f"<{key}>{v}</{key}>" for key, v in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))
        lines.append(f"<object><name>{name}</name>{extra * (index == len(boxes))}<bndbox>{box}</bndbox></object>")
    return "\n".join([*lines, "</annotation>"])


def coco_document(file_name="a.jpg"):
    return {
        "images": [{"id": 42, "file_name": file_name, "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 5, "name": "bee"}, {"id": 1, "name": "ant"}],
        "annotations": [
            {"id": 700 + index, "image_id": 42, "category_id": category, "bbox": list(box)}
            for index, (category, box) in enumerate(COCO_BOXES)
        ],
    }


def labelme_document(shapes=None, **changes):
    if shapes is None:
        shapes = [{"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]]} for name, box in VOC_BOXES]
    size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
    return {"version": "5.4.1", "shapes": shapes, "imagePath": "a.jpg", "imageData": None} | size | changes


def write_json(path, document):
    return write(path, json.dumps(document))


def objects(record):
    boxes = record.boxes.astype(float).round(5).tolist()
    return [(tuple(box), classes) for box, classes in zip(boxes, record.classes, strict=True)]


def contents(data, split="train", **options):
    dataset = read_dataset(data, split, **options)
    return {dataset[index].path.name: objects(dataset[index]) for index in range(len(dataset))}


def refusal(data, split="train", **options):
    with pytest.raises(InputError) as caught:
        read_dataset(data, split, **options)
    return str(caught.value)


def lay_out(root, files):
    """Create files by their suffix. `path=content` gives other content, or a JSON's `file_name`.

    `a.json=labelme` is in labelme's format, and `a.json=labelme:b.jpg` gives its `imagePath`.
    """
    for item in files.split():
        name, _, content = item.partition("=")
        path = root / name
        if path.suffix.lower() in (".jpg", ".png"):
            picture(path)
        elif content.startswith("labelme"):
            write_json(path, labelme_document(imagePath=content.partition(":")[2] or f"{path.stem}.jpg"))
        elif path.suffix == ".json":
            write_json(path, coco_document(content or "a.jpg"))
        else:
            default = "ant\nbee" if "classes" in name or ".names" in name or "_darknet" in name else ROWS
            write(path, content.replace("|", "\n") or (voc_xml() if path.suffix == ".xml" else default))
    return root
