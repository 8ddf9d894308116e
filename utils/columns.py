"""The columns of the arrays that pass between subsystems. Index with these names, never with numbers."""


class Decoded:
    """A network's output, (..., 5 + nc): cx, cy, w, h in pixels, objectness, then one probability per class."""

    BOX = slice(0, 4)
    CENTRE = slice(0, 2)
    SIZE = slice(2, 4)
    OBJECTNESS = 4
    FIRST_CLASS = 5
    CLASSES = slice(FIRST_CLASS, None)


class Detection:
    """What suppression keeps, (n, 6): x1, y1, x2, y2 in pixels, confidence, class."""

    BOX = slice(0, 4)
    TOP_LEFT = slice(0, 2)
    BOTTOM_RIGHT = slice(2, 4)
    CONFIDENCE = 4
    CLASS = 5
    COLUMNS = 6


class Label:
    """A dataset's labels, (n, 5): class, then cx, cy, w, h as shares of the image's sides."""

    CLASS = 0
    BOX = slice(1, 5)
    CENTRE = slice(1, 3)
    SIZE = slice(3, 5)
    COLUMNS = 5


class Target:
    """A batch's labels, (n, 6): the image's index in the batch, then the columns of a `Label`."""

    IMAGE = 0
    LABEL = slice(1, 6)
    CLASS = 1
    BOX = slice(2, 6)
    CENTRE = slice(2, 4)
    SIZE = slice(4, 6)
    COLUMNS = 6


class Tile:
    """The part of a picture that one image fills, (n, 5): normalised x1, y1, x2, y2, then that image's origin."""

    BOX = slice(0, 4)
    ORIGIN = 4
    COLUMNS = 5
