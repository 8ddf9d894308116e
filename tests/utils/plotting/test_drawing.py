import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from yolov3.utils.plotting import fonts
from yolov3.utils.plotting.drawing import class_colour, draw_detections
from yolov3.utils.plotting.fonts import font_for

BLACK = np.zeros((200, 300, 3), np.uint8)
BOX = [50, 100, 150, 180]


def draw(*rows, names=("cat", "pet"), **options):
    return draw_detections(BLACK, np.array(rows), names, **options)


def test_an_outline_is_pillows_rectangle():
    expected = Image.fromarray(BLACK)
    ImageDraw.Draw(expected).rectangle([50, 100, 149, 179], outline=class_colour(1), width=4)
    np.testing.assert_array_equal(draw([*BOX, 0.5, 1], line_thickness=4, labels=False), expected)
    assert not BLACK.any()


def test_one_box_carries_its_labels_together():
    picture = draw([*BOX, 0.9, 0], [*BOX, 0.8, 1])
    column = [tuple(pixel) for pixel in picture[:101, 50]]
    assert list(dict.fromkeys(column)) == [(0, 0, 0), class_colour(0), class_colour(1)]
    np.testing.assert_array_equal(picture[100:], draw([*BOX, 0.9, 0])[100:])


def test_what_a_label_says():
    np.testing.assert_array_equal(draw([*BOX, np.nan, 0]), draw([*BOX, 0.5, 0], confidences=False))
    tracked = draw([*BOX, 0.5, 0], track_ids=np.array([7]))
    np.testing.assert_array_equal(tracked, draw([*BOX, np.nan, 0], names={0: "#7 cat\n0.50"}))
    np.testing.assert_array_equal(draw([*BOX, 0.5, 0], track_ids=np.array([-1])), draw([*BOX, 0.5, 0]))


def test_a_label_in_the_corner_stays_whole():
    def text_pixels(box):
        return (draw([*box, 0.5, 0]) == 255).all(2).sum()

    assert text_pixels([295, 0, 300, 5]) == text_pixels(BOX) > 0


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 60), st.integers(1, 60), st.lists(st.integers(-80, 140), min_size=4, max_size=4))
def test_any_box_is_drawn_only_where_it_meets_the_image(width, height, edges):
    (left, right), (top, bottom) = sorted(edges[:2]), sorted(edges[2:])
    rows, image = np.array([[left, top, right + 1, bottom + 1, 0.5, 0]]), np.zeros((height, width, 3), np.uint8)
    ys, xs = np.nonzero(draw_detections(image, rows, ["a"], labels=False).any(2))
    assert bool(len(xs)) == (right >= 0 and bottom >= 0 and left < width and top < height)
    assert ((left <= xs) & (xs <= right) & (top <= ys) & (ys <= bottom)).all()
    assert draw_detections(image, rows, ["a"]).shape == image.shape


@pytest.fixture
def installed_font(tmp_path, monkeypatch):
    """The machine's only fonts are a damaged one, and one that draws 猫 as a filled square."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for point in ((0, 800), (1000, 800), (1000, 0)):
        pen.lineTo(point)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap({ord("猫"): "square", ord("0"): "square"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.save(tmp_path / "square.ttf")
    (tmp_path / "damaged.ttf").write_text("not a font")
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: list(map(str, tmp_path.iterdir())))
    font_for.cache_clear()
    fonts._warn_once.cache_clear()
    yield tmp_path / "square.ttf"
    font_for.cache_clear()


def test_a_name_is_drawn_with_a_font_that_has_it(installed_font, capsys):
    assert font_for("cat").name == font_for("кошка Ärger").name == "DejaVuSans.ttf"
    assert font_for("猫") == installed_font
    assert (draw([*BOX, np.nan, 0], names=["猫"], line_thickness=3) == 255).all(2).sum() > 0.7 * 16**2
    assert not capsys.readouterr().err


def test_a_missing_script_is_reported_once(installed_font, capsys):
    assert font_for("고양이").name == font_for("개").name == "DejaVuSans.ttf"
    assert capsys.readouterr().err.count("no installed font has the HANGUL") == 1
