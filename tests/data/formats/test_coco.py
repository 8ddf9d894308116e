import numpy as np
import pytest
from dataset_builders import (
    OBJECTS,
    coco_document,
    contents,
    objects,
    picture,
    refusal,
    write,
    write_json,
)

from yolov3 import read_dataset
from yolov3.data.dataset import Kind
from yolov3.data.reading.read import read_training_splits


def coco_folder(root, change=lambda document: None):
    document = coco_document()
    change(document)
    picture(root / "a.jpg")
    write_json(root / "_annotations.coco.json", document)
    return root


def changing(key, **values):
    return lambda document: document[key][0].update(values)


@pytest.mark.parametrize(
    "change",
    [
        changing("annotations", image_id="42", category_id=1.0, iscrowd=False, area=None),
        changing("annotations", bbox=["10", "10.0", "20", "20"], iscrowd="0"),
        changing("annotations", bbox=[], segmentation=[[10, 10, 30, 10, 30, 20], [12, 25, 20, 30, 15, 28]]),
        changing("images", file_name="C:\\Users\\me\\export\\a.jpg", width="80"),
        changing("annotations", iscrowd=1, attributes={"occluded": False, "rotation": "upright"}),
        changing("images", file_name="/data/local-files/?d=my%20shots%5Ca.jpg"),
        changing("images", file_name="https://bucket.example/%61.jpg?signature=x/y"),
        changing("images", file_name="A.JPG", width=None, height=0),
    ],
)
def test_coco_variations(tmp_path, change):
    assert contents(coco_folder(tmp_path, change)) == {"a.jpg": OBJECTS}


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        (changing("annotations", category_id=9), "annotation 700: category_id 9"),
        (changing("annotations", image_id=9), "annotation 700: image_id 9"),
        (changing("annotations", bbox=[1, 2, 3]), "annotation 700: bbox is [1, 2, 3]"),
        (changing("annotations", bbox=[60, 10, 75, 30]), "annotation 700: the box 60 10 75 30 reaches"),
        (changing("annotations", iscrowd=2), "iscrowd is 2"),
        (changing("images", file_name="b.jpg"), "'b.jpg' is not found"),
        (changing("images", width=40, height=80), "EXIF rotation"),
        (changing("categories", id=1), "category id 1 is given twice"),
        (lambda document: document["images"].append({"id": 1, "file_name": "a.jpg"}), "listed under 2 ids"),
        (lambda document: document.pop("categories"), "no 'categories' list"),
        (lambda d: [a.update(bbox=[0.1, 0.1, 0.5, 0.5]) for a in d["annotations"]], "looks normalised"),
    ],
)
def test_coco_faults(tmp_path, change, mention):
    message = refusal(coco_folder(tmp_path, change))
    assert "_annotations.coco.json" in message and mention in message


def test_a_box_rotated_in_cvat_is_read_as_the_upright_one_around_it(tmp_path):
    def rotate(document):
        document["annotations"][0]["attributes"] = {"rotation": 0.0}
        document["annotations"][1] |= {"bbox": [55, 8, 10, 4], "attributes": {"rotation": 270.0}}

    assert contents(coco_folder(tmp_path, rotate)) == {"a.jpg": [OBJECTS[0], ((0.75, 0.25, 0.05, 0.25), [1])]}


def test_broken_json_names_its_line(tmp_path):
    write(coco_folder(tmp_path) / "_annotations.coco.json", '{\n"images": [],\n"categories" []}')
    assert "_annotations.coco.json:3:" in refusal(tmp_path)


def test_coco_keeps_ids_crowds_and_areas(tmp_path):
    dataset = read_dataset(coco_folder(tmp_path, changing("annotations", iscrowd=1, area=123.5)))
    assert (dataset.names, dataset.category_ids, dataset.image_ids.tolist()) == (["ant", "bee"], [1, 5], [42])
    assert dataset.kinds.tolist() == [Kind.CROWD, Kind.OBJECT]
    assert dataset.areas.tolist() == [123.5, 100]
    assert objects(dataset[0]) == OBJECTS[1:]


def test_labels_follow_an_image_that_was_shrunk(tmp_path):
    picture(coco_folder(tmp_path, changing("annotations", area=200)) / "a.jpg", (40, 20))
    dataset = read_dataset(tmp_path)
    assert (objects(dataset[0]), dataset.areas.tolist()) == (OBJECTS, [50, 25])


def test_splits_that_number_categories_differently_share_classes(tmp_path):
    def renumber(document):
        document["categories"] = [{"id": 1, "name": "bee"}, {"id": 5, "name": "ant"}, {"id": 9, "name": "wasp"}]

    coco_folder(tmp_path / "train")
    coco_folder(tmp_path / "valid", renumber)
    train, val = read_training_splits(tmp_path)
    assert train.names == val.names == ["ant", "bee", "wasp"]
    assert (train[0].classes, val[0].classes) == ([[0], [1]], [[1], [0]])
    assert val.category_ids == [5, 1, 9]


def test_names_in_the_yaml_order_coco_categories(tmp_path):
    data = write(coco_folder(tmp_path) / "data.yaml", "train: _annotations.coco.json\nnames: [bee, ant]")
    dataset = read_dataset(data)
    assert (dataset[0].classes, dataset.category_ids) == ([[1], [0]], [5, 1])


def test_a_placeholder_category_does_not_take_a_class_name(tmp_path):
    dataset = read_dataset(coco_folder(tmp_path, lambda d: d["categories"].append({"id": 0, "name": "ant"})))
    assert (dataset.names, dataset[0].classes) == (["ant (0)", "ant", "bee"], [[1], [2]])


def test_real_coco_agrees_with_pycocotools(real_data):
    reference = pytest.importorskip("pycocotools.coco").COCO(
        real_data / "datasets/coco80/annotations/instances_val2017.json"
    )
    dataset = read_dataset(real_data / "datasets/coco80", "val")
    assert sorted(dataset.image_ids.tolist()) == sorted(reference.imgs)
    for index, image_id in enumerate(dataset.image_ids.tolist()):
        rows, expected = dataset.rows(index), reference.imgToAnns[image_id]
        boxes = dataset.labels[rows, 1:] * np.tile(dataset.sizes[index], 2)
        boxes[:, :2] -= boxes[:, 2:] / 2
        np.testing.assert_allclose(boxes, np.reshape([a["bbox"] for a in expected], (-1, 4)), atol=0.02)
        np.testing.assert_allclose(dataset.areas[rows], [a["area"] for a in expected], rtol=1e-6)
        assert [dataset.category_ids[int(c)] for c in dataset.labels[rows, 0]] == [a["category_id"] for a in expected]
        assert dataset.kinds[rows].tolist() == [a["iscrowd"] for a in expected]
