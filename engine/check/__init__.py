"""check.py's work: a dataset's health, before any training.

`run` scans every split and fills a `report`. `decoding` decodes every image, to find damage and the images that splits
share. `statistics` describes the classes and boxes, and `sheets` draws samples of them. `several` compares
the datasets, if there is more than one.
"""

from .report import Report
from .run import check_dataset

__all__ = ["Report", "check_dataset"]
