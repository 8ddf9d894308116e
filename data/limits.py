"""Sizes past which an input is refused at once. docs/datasets.md lists them."""

MAX_IMAGE_PIXELS = 175_000_000  # just under the point where Pillow itself refuses
MAX_LABELS_PER_IMAGE = 100_000
MAX_CLASSES = 50_000
MAX_ANCESTORS = 100  # of one class, through `parents`

MAX_DARKNET_TEXT_BYTES = 2 * 2**20  # a .cfg or a .data file
MAX_YAML_BYTES = 8 * 2**20  # room for MAX_CLASSES names and their parents; also a list of class names
MAX_YAML_VALUES = 500_000  # once aliases are expanded
MAX_YAML_DEPTH = 50
MAX_LABEL_FILE_BYTES = 64 * 2**20  # one image's .txt or .xml
MAX_LABELME_BYTES = 2**30  # one image's .json, which may hold a copy of the image
MAX_LIST_BYTES = 2**30  # a list of image paths
MAX_JSON_BYTES = 8 * 2**30

MAX_UNPACKED_BYTES = 2**40
MAX_UNPACKED_RATIO = 200  # to the archive's own size, once past UNPACKED_BYTES_ALWAYS_ALLOWED
UNPACKED_BYTES_ALWAYS_ALLOWED = 2**28
MAX_ARCHIVE_FILES = 10_000_000
