import numpy as np
import pytest
from dataset_builders import (
    OBJECTS,
    VOC_BOXES,
    contents,
    objects,
    picture,
    refusal,
    voc_xml,
    write,
)

from yolov3 import read_dataset
from yolov3.data.dataset import Kind


def voc_folder(root, xml):
    picture(root / "a.jpg")
    write(root / "a.xml", xml)
    return root


@pytest.mark.parametrize(
    "xml",
    [
        '\ufeff<?xml version="1.0" encoding="UTF-8"?>\r\n' + voc_xml(),
        "\n  <?xml version='1.0'?>" + voc_xml(),
        voc_xml().replace("<annotation>", '<annotation xmlns="urn:x" verified="yes"><!-- note --><object/>'),
        voc_xml().replace("<name>ant", "<name>\n ant ").replace("xmin", "XMin").replace(">10<", ">10,0<"),
        voc_xml(size=(0, 0), extra="<difficult>Unspecified</difficult>"),
        voc_xml([(name, [2 * value for value in box]) for name, box in VOC_BOXES], size=(160, 80)),
    ],
)
def test_voc_variations(tmp_path, xml):
    assert contents(voc_folder(tmp_path, xml)) == {"a.jpg": OBJECTS}


@pytest.mark.parametrize(
    ("xml", "mention"),
    [
        (voc_xml().replace(">55<", ">wide<"), "a.xml:4: <xmin> 'wide' is not a number"),
        (voc_xml().replace(">55<", ">70<"), "a.xml:4: the box 70 5 65 15 has a negative"),
        (voc_xml().replace("<name>bee</name>", ""), "a.xml:4: an <object> has no <name>"),
        (voc_xml().replace("bee", "b & e"), "a.xml:4: is not valid"),
        (voc_xml(size=(80, 80)), "as 80x80, but it is 80x40"),
        ('<!DOCTYPE a [<!ENTITY x "y">]>' + voc_xml(), "entity"),
        ("<annotations><image/></annotations>", "is not Pascal VOC"),
    ],
)
def test_voc_faults(tmp_path, xml, mention):
    assert mention in refusal(voc_folder(tmp_path, xml))


def test_a_box_rotated_in_cvat_is_read_as_the_upright_one_around_it(tmp_path):
    turn = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"
    dataset = read_dataset(voc_folder(tmp_path, voc_xml([("ant", (30, 15, 50, 25))], extra=turn)))
    cos, sin = 3**0.5 / 2, 0.5
    expected = [0.5, 0.5, (20 * cos + 10 * sin) / 80, (20 * sin + 10 * cos) / 40]
    np.testing.assert_allclose(dataset[0].boxes[0], expected, rtol=1e-6)


def test_invisible_spaces_do_not_make_another_class(tmp_path):
    boxes = [("stag\xa0beetle", VOC_BOXES[0][1]), ("stag  beetle ", VOC_BOXES[1][1])]
    assert read_dataset(voc_folder(tmp_path, voc_xml(boxes))).names == ["stag beetle"]


def test_difficult_objects_are_kept_for_scoring_only(tmp_path):
    dataset = read_dataset(voc_folder(tmp_path, voc_xml(extra="<difficult>1</difficult>")))
    assert dataset.kinds.tolist() == [Kind.OBJECT, Kind.DIFFICULT]
    assert objects(dataset[0]) == OBJECTS[:1]


def test_real_voc_agrees_with_its_conversion_to_text(real_data):
    voc, text = (read_dataset(real_data / "datasets" / name) for name in ("bccd_voc", "bccd"))
    voc = voc.relabel(text.names, [text.names.index(name) for name in voc.names])
    np.testing.assert_array_equal(voc.starts, text.starts)
    np.testing.assert_allclose(voc.labels, text.labels, atol=2e-3)
