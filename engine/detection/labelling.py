"""`--save-dataset`: the images with their detections as labels, and review.csv, the order in which to check them."""

import csv
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ...data.formats.registry import WRITERS
from ...data.formats.writing import LabelledImage
from ...data.images import IMAGE_SUFFIXES
from ...data.sources.find import Source
from ...data.sources.frames import Frame
from ...utils.columns import Detection
from ...utils.console import log
from ...utils.errors import InputError, counted
from ...utils.files import spreadsheet_text
from ...utils.nms import Detections
from ..output_names import dataset_stems
from .pictures import save_picture
from .rows import FrameResult, frame_stem

DATASET_FOLDER = "dataset"
REVIEW_FILE = "review.csv"
CONFIDENCE_DECIMALS = 4


class ReviewRow(NamedTuple):
    """The columns of review.csv."""

    image: str  # from the run's folder
    uncertainty: float
    detections: int
    lowest_confidence: float | None
    near_miss: float | None
    source: str
    frame: int | None


class DatasetOutput:
    """Takes results in order. The dataset and review.csv are complete once it is closed."""

    def __init__(self, folder: Path, format_name: str, sources: Sequence[Source], names: Sequence[str]) -> None:
        self._folder = folder
        self._root = folder / DATASET_FOLDER
        if self._root.exists():
            raise InputError(f"{self._root} exists, and its labels may have been corrected. Choose another --name")
        self._stems = dataset_stems(sources, folder)
        self._writer = WRITERS[format_name](self._root, names)
        self._image_count = 0
        # A temporary database on the disk, so that sorting the frames of a long stream takes no memory.
        self._review = sqlite3.connect("", check_same_thread=False)
        self._review.execute(f"CREATE TABLE review ({', '.join(ReviewRow._fields)})")

    def add(self, result: FrameResult) -> None:
        path = self._save_image(result.frame)
        height, width, _ = result.frame.image.shape
        classes = result.rows[:, Detection.CLASS].astype(int)
        self._writer.add(LabelledImage(path.name, width, height, result.rows[:, Detection.BOX], classes))
        self._image_count += 1

        row = _review_row(path.relative_to(self._folder), result)
        self._review.execute(f"INSERT INTO review VALUES ({', '.join('?' * len(row))})", row)

    def close(self) -> None:
        with closing(self._review):
            self._writer.close()
            if self._image_count == 0:
                shutil.rmtree(self._root)
                return
            with (self._folder / REVIEW_FILE).open("w", encoding="utf-8", newline="") as file:
                table = csv.writer(file)
                table.writerow(ReviewRow._fields)
                table.writerows(self._review.execute("SELECT * FROM review ORDER BY uncertainty DESC, rowid"))
        log.info(
            f"Saved {counted(self._image_count, 'labelled image')} in {self._root}. "
            f"Check them in the order of {REVIEW_FILE}"
        )

    def _save_image(self, frame: Frame) -> Path:
        """Save an image file byte for byte, and a video's frame as a JPEG."""
        source = frame.source
        stem = frame_stem(frame, self._stems)
        if frame.number is None and source.suffix.lower() in IMAGE_SUFFIXES:
            path = self._writer.image_folder / (stem + source.suffix)
            if frame.fetched_file is None:
                shutil.copyfile(source.location, path)
            else:
                path.write_bytes(frame.fetched_file)
            return path
        # An image whose name does not tell its format would not be found again, so its pixels are saved without loss.
        suffix = ".png" if frame.number is None else ".jpg"
        path = self._writer.image_folder / (stem + suffix)
        save_picture(frame.image, path)
        return path


def uncertainty(detections: Detections) -> float:
    """Return the model's own chance, from 0 to 1, that the most doubtful decision in an image is wrong.

    A kept box is wrong with 1 - confidence, and a box left out with its confidence.
    """
    if detections.truncated:
        return 1.0
    lowest_confidence = detections.rows[:, Detection.CONFIDENCE].min(initial=1.0)
    return max(1 - float(lowest_confidence), detections.near_miss)


def _review_row(image: Path, result: FrameResult) -> ReviewRow:
    lowest_confidence = None
    if len(result.rows):
        lowest_confidence = round(float(result.rows[:, Detection.CONFIDENCE].min()), CONFIDENCE_DECIMALS)
    return ReviewRow(
        image=image.as_posix(),
        uncertainty=round(uncertainty(result.detections), CONFIDENCE_DECIMALS),
        detections=len(result.rows),
        lowest_confidence=lowest_confidence,
        near_miss=round(result.detections.near_miss, CONFIDENCE_DECIMALS) or None,
        source=spreadsheet_text(result.frame.source.label),
        frame=result.frame.number,
    )
