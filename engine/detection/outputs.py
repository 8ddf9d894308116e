"""Everything that a detection run writes into its folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import numpy as np

from ...data.formats.yolo import format_rows
from ...data.sources.find import Source
from ...data.sources.frames import Frame
from ...utils.boxes import xyxy_to_xywh
from ...utils.columns import Detection
from ...utils.plotting.drawing import draw_detections
from ..options.detect import DetectOptions
from ..output_names import InputFiles, class_folders, output_stems
from .labelling import DatasetOutput
from .pictures import crop_box, feature_sheet, picture_suffix, save_picture
from .rows import FrameResult, frame_stem, normalised
from .tables import CsvTable, JsonTable
from .video import VideoFile


class Outputs(ExitStack):
    """Takes results in order. Leaving its `with` block completes the videos and tables, whatever the reason."""

    def __init__(self, folder: Path, sources: Sequence[Source], names: Mapping[int, str], options: DetectOptions):
        super().__init__()
        self._folder = folder
        self._sources = sources
        self._names = names
        self._options = options
        self._stems = output_stems(sources, folder)
        self._inputs = InputFiles([source.location for source in sources if source.local])
        if not options.nosave:
            for source in self._stems:
                self._drawn_path(source)  # refuse to overwrite a source before anything is written

        self._videos: dict[Source, VideoFile] = {}
        self.callback(self._close_videos)
        self._collectors: list[DatasetOutput | JsonTable | CsvTable] = []
        if options.save_dataset:
            dataset = DatasetOutput(folder, options.save_dataset, sources, list(names.values()))
            self._collectors.append(self.enter_context(closing(dataset)))
        if options.save_json:
            self._collectors.append(self.enter_context(closing(JsonTable(self._path("detections.json"), names))))
        if options.save_csv:
            self._collectors.append(self.enter_context(closing(CsvTable(self._path("detections.csv"), names))))

    def add(self, result: FrameResult) -> np.ndarray | None:
        """Write all that was asked for of one frame. Return its drawn RGB picture, if one is needed."""
        options = self._options
        for collector in self._collectors:
            collector.add(result)
        if options.save_txt:
            self._save_labels(result)
        if options.save_crop:
            self._save_crops(result)
        if options.nosave and not options.view_img:
            return None

        picture = draw_detections(
            result.frame.image,
            result.rows,
            self._names,
            line_thickness=options.line_thickness,
            labels=not options.hide_labels,
            confidences=not options.hide_conf,
            track_ids=result.track_ids,
        )
        if not options.nosave:
            self._save_drawn(result.frame, picture)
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
            save_picture(picture, self._drawn_path(source))
            return
        if source not in self._videos:
            if not any(other.live for other in self._videos):  # files come one after another
                self._close_videos()
            self._videos[source] = VideoFile(self._drawn_path(source), frame.fps, picture, source.live)
        self._videos[source].add(picture, frame.seconds)

    def _save_labels(self, result: FrameResult) -> None:
        path = self._path(f"labels/{frame_stem(result.frame, self._stems)}.txt")
        # Under --exist-ok, an earlier run's file is emptied, so that its rows do not pass for this run's.
        if len(result.rows) == 0 and not path.exists():
            return
        rows = xyxy_to_xywh(normalised(result.rows, result.frame.image))
        confidences = rows[:, Detection.CONFIDENCE] if self._options.save_conf else None
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(format_rows(rows[:, Detection.CLASS], rows[:, Detection.BOX], confidences, result.track_ids))

    def _save_crops(self, result: FrameResult) -> None:
        stem = frame_stem(result.frame, self._crop_stems)
        for number, row in enumerate(result.rows, 1):
            class_folder = self._class_folders[int(row[Detection.CLASS])]
            path = self._path(f"crops/{class_folder}/{stem}_{number}.jpg")
            save_picture(crop_box(result.frame.image, row[Detection.BOX]), path)

    @cached_property
    def _crop_stems(self) -> dict[Source, str]:
        return output_stems(self._sources, self._folder, numbered=True)

    @cached_property
    def _class_folders(self) -> dict[int, str]:
        return class_folders(self._names)

    def _close_videos(self) -> None:
        with ExitStack() as stack:  # one that fails does not keep the others from being completed
            for video in self._videos.values():
                stack.callback(video.close)
            self._videos.clear()

    def _drawn_path(self, source: Source) -> Path:
        suffix = picture_suffix(source.suffix) if source.kind == "image" else ".mp4"
        return self._path(self._stems[source] + suffix)

    def _path(self, relative: str) -> Path:
        return self._inputs.checked_output(self._folder / relative)
