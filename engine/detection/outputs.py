"""Everything that a detection run writes into its folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ...data.sources.find import Source
from ...data.sources.frames import Frame
from ...utils.boxes import xyxy_to_xywh
from ...utils.plotting.drawing import draw_detections
from ..options.detect import DetectOptions
from ..output_names import InputFiles, class_folders, output_stems
from .pictures import VideoFile, cut_out, feature_sheet, picture_suffix, save_picture
from .results import normalised
from .tables import CsvTable, Finding, JsonTable


class Outputs(ExitStack):
    """Takes findings in order. Leaving its `with` block completes the videos and tables, whatever the reason."""

    def __init__(self, folder: Path, sources: Sequence[Source], names: Mapping[int, str], options: DetectOptions):
        super().__init__()
        self._folder, self._names, self._options = folder, names, options
        self._stems, self._class_folders = output_stems(sources), class_folders(names)
        self._inputs = InputFiles([source.location for source in sources if source.local])
        for source in () if options.nosave else self._stems:
            self._picture_path(source)  # refuse before anything is written
        self._videos: dict[Source, VideoFile] = {}
        self.callback(self._close_videos)
        self._tables: list[JsonTable | CsvTable] = []
        for wanted, kind, suffix in ((options.save_json, JsonTable, "json"), (options.save_csv, CsvTable, "csv")):
            if wanted:
                self._tables.append(kind(self._path(f"detections.{suffix}"), names))
                self.callback(self._tables[-1].close)

    def add(self, finding: Finding) -> np.ndarray | None:
        """Write all that was asked for of one frame. Return its drawn RGB picture, if one is needed."""
        options, frame = self._options, finding.frame
        for table in self._tables:
            table.add(finding)
        if options.save_txt:
            self._save_labels(finding)
        for number, row in enumerate(finding.rows if options.save_crop else (), 1):
            name = f"crops/{self._class_folders[int(row[5])]}/{self._stem(frame)}_{number}.jpg"
            save_picture(cut_out(frame.image, row), self._path(name))
        if options.nosave and not options.view_img:
            return None
        picture = draw_detections(
            frame.image,
            finding.rows,
            self._names,
            line_thickness=options.line_thickness,
            labels=not options.hide_labels,
            confidences=not options.hide_conf,
            track_ids=finding.track_ids,
        )
        if not options.nosave:
            self._save_drawn(frame, picture)
        return picture

    def add_features(self, frame: Frame, maps: Mapping[str, np.ndarray]) -> None:
        """Save each layer's (channels, height, width) output as a picture of a few channels, and whole."""
        for layer, features in maps.items():
            name = f"{self._stems[frame.source]}/{layer}_features"
            save_picture(feature_sheet(features), self._path(f"{name}.png"))
            np.save(self._path(f"{name}.npy"), features)

    def _save_drawn(self, frame: Frame, picture: np.ndarray) -> None:
        source = frame.source
        if frame.number is None:
            return save_picture(picture, self._picture_path(source))
        if source not in self._videos:
            if not any(other.live for other in self._videos):  # files come one after another
                self._close_videos()
            self._videos[source] = VideoFile(self._picture_path(source), frame.fps, picture)
        self._videos[source].add(picture, frame.seconds if source.live else None)

    def _save_labels(self, finding: Finding) -> None:
        lines = []
        for index, (*box, confidence, label) in enumerate(xyxy_to_xywh(normalised(finding.rows, finding.frame.image))):
            values = [*box, confidence] if self._options.save_conf else box
            track = "" if finding.track_ids is None else f" {finding.track_ids[index]}"
            lines.append(f"{int(label)} {' '.join(f'{value:.6f}' for value in values)}{track}\n")
        path = self._path(f"labels/{self._stem(finding.frame)}.txt")
        if lines or path.exists():  # under --exist-ok, an earlier run's rows must not pass for this one's
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(lines))

    def _close_videos(self) -> None:
        while self._videos:
            self._videos.popitem()[1].close()

    def _stem(self, frame: Frame) -> str:
        return self._stems[frame.source] + ("" if frame.number is None else f"_{frame.number}")

    def _picture_path(self, source: Source) -> Path:
        return self._path(self._stems[source] + (picture_suffix(source.suffix) if source.kind == "image" else ".mp4"))

    def _path(self, relative: str) -> Path:
        return self._inputs.spare(self._folder / relative)
