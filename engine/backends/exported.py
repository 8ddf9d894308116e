"""What the runtimes of all export formats share: shapes, fixed batch sizes, and raw outputs or NMS."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...models.grey import GREY_CHANNELS, RGB_CHANNELS, in_channels
from ...utils.boxes import xyxy_to_xywh
from ...utils.columns import Decoded, Detection
from ...utils.console import log
from ...utils.errors import InputError, counted
from ...utils.nms import dense_candidates
from ..devices import is_out_of_memory, network_input
from .base import Metadata, Network
from .decoding import Decoder, head_from

CPU = torch.device("cpu")
CHANNELS_LAST = (0, 2, 3, 1)  # the permutations between the two layouts of a batch
CHANNELS_FIRST = (0, 3, 1, 2)
MAX_REASON_LENGTH = 300
THRESHOLD_ROUNDING = 1e-6

# A free dimension is None, or a name.
Shape = Sequence[int | str | None]


def last_line(output: str) -> str:
    """Return the part of a runtime's or converter's long message that gives the reason."""
    return output.strip().rpartition("\n")[2][:MAX_REASON_LENGTH]


def unreadable(path: Path, kind: str, error: Exception) -> InputError:
    """Explain why a runtime could not load a file."""
    if is_out_of_memory(error):
        return InputError(f"loading {path} ran out of memory")
    return InputError(f"{path} is truncated, or is not {kind} that can run here: {last_line(str(error))}")


def warn_unless_cpu(path: Path, device: torch.device, advice: str = "") -> None:
    if device.type != "cpu":
        log.warning(f"{path} runs on the CPU, not {device}{advice}")


class ExportedNetwork(Network):
    """An export, which takes any number of images even if its batch size is fixed.

    A subclass implements `infer`. It sets `input_device` and `input_dtype` unless it takes fp32 on the CPU.
    """

    def __init__(
        self,
        metadata: Metadata,
        input_shape: Shape,
        output_shape: Shape | None,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        """`input_shape` is batch, channels, height and width. `output_shape` is the first output's, if it is known."""
        super().__init__(metadata, device, dtype)
        if metadata.raw_head:
            output_shape = None  # only this library writes such files, and it always names their classes
        _check_shapes(input_shape, output_shape)
        self.batch_size, channels, height, width = (_fixed_length(side) for side in input_shape)
        metadata.channels = channels or RGB_CHANNELS
        metadata.input_size = None
        if width and height:
            metadata.input_size = (width, height)
            metadata.imgsz = max(width, height)
        self.class_count = _count_classes(metadata, output_shape)
        if metadata.nms_conf is not None and output_shape:
            self.max_det = _fixed_length(output_shape[1])
        self.decoder = None
        if metadata.raw_head:
            self.decoder = Decoder(head_from(metadata.raw_head, self.class_count))
        self.input_device = CPU
        self.input_dtype = torch.float32
        self._warned_of_threshold = False
        self._warned_of_limit = False

    @abstractmethod
    def infer(self, images: Tensor) -> Sequence[Tensor]:
        """Return the outputs for one (batch, channels, height, width) batch of the size and type that the file demands.

        A raw export gives one (batch, anchors * (5 + nc), rows, columns) map per scale.
        """

    def to_logits(self, values: Tensor, output_index: int) -> Tensor:
        """Return the logits for any part of a raw output, which a runtime may leave in integers."""
        return values

    def prepare(self, images: Tensor) -> Tensor:
        return network_input(images, self.input_device, self.input_dtype)

    def forward(self, images: Tensor) -> tuple[Tensor, None]:
        """With NMS in the file, rows are x1, y1, x2, y2, confidence, class, and zeros after the last detection."""
        outputs = [self._rows(self._run(batch)) for batch in self._batches(images)]
        output = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return output.to(self.device, torch.float32), None

    def candidates(self, images: Tensor, min_objectness: float) -> tuple[Tensor, Tensor]:
        if self.metadata.nms_conf is not None:
            self._check_threshold(min_objectness, self.metadata.nms_conf)
            detections, _ = self(images)
            self._check_room(detections)
            return _as_candidates(detections, self.class_count, min_objectness)

        # An export's whole output is large, so each batch is filtered before the next is run.
        image_indices, rows = [], []
        first_image = 0
        for batch in self._batches(images):
            batch_indices, batch_rows = self._batch_candidates(self._run(batch), min_objectness)
            image_indices.append(batch_indices + first_image)
            rows.append(batch_rows)
            first_image += len(batch)
        return torch.cat(image_indices).to(self.device), torch.cat(rows).to(self.device, torch.float32)

    def _rows(self, outputs: Sequence[Tensor]) -> Tensor:
        if self.decoder is None:
            return outputs[0]
        return self.decoder([self.to_logits(output, index) for index, output in enumerate(outputs)])

    def _batch_candidates(self, outputs: Sequence[Tensor], min_objectness: float) -> tuple[Tensor, Tensor]:
        if self.decoder is None:
            return dense_candidates(outputs[0], min_objectness)
        return self.decoder.candidates(outputs, min_objectness, self.to_logits)

    def _batches(self, images: Tensor) -> Sequence[Tensor]:
        return images.split(self.batch_size or len(images))

    def _run(self, batch: Tensor) -> list[Tensor]:
        """Run at most one batch. A short one is filled up with copies of its last image."""
        count = len(batch)
        batch = in_channels(batch, self.metadata.channels).to(self.input_device, self.input_dtype)
        if self.batch_size and count < self.batch_size:
            filler = batch[-1:].expand(self.batch_size - count, -1, -1, -1)
            batch = torch.cat([batch, filler])
        outputs = [output[:count] for output in self.infer(batch)]
        self._check_output(outputs[0])
        return outputs

    def _check_output(self, output: Tensor) -> None:
        """Some runtimes tell their shapes only by running, and the user may have edited the class names."""
        columns = Decoded.FIRST_CLASS + self.class_count
        if self.decoder is not None:
            fits = output.shape[1] == self.decoder.anchor_count * columns
        else:
            fits = self.metadata.nms_conf is not None or output.shape[2:] == (columns,)
        if not fits:
            named = counted(self.class_count, "class", "classes")
            raise InputError(f"the export's metadata names {named}, which does not fit its output {list(output.shape)}")

    def _check_room(self, detections: Tensor) -> None:
        last_row_is_used = detections[:, -1, Detection.CONFIDENCE].any()
        if last_row_is_used and not self._warned_of_limit:
            self._warned_of_limit = True
            log.warning(
                f"an image reached this export's own limit of {counted(detections.shape[1], 'detection')}, so some "
                "may be missing. Export with a higher --max-det, or without --nms"
            )

    def _check_threshold(self, wanted: float, built_in: float) -> None:
        if wanted < built_in - THRESHOLD_ROUNDING and not self._warned_of_threshold:
            self._warned_of_threshold = True
            log.warning(
                f"this export's own NMS drops everything under confidence {built_in:g}, so a threshold of "
                f"{wanted:g} finds no more. Export with that --conf-thres, or without --nms"
            )


def _fixed_length(side: int | str | None) -> int | None:
    return side if isinstance(side, int) else None


def _check_shapes(input_shape: Shape, output_shape: Shape | None) -> None:
    takes_images = len(input_shape) == 4 and input_shape[1] in (GREY_CHANNELS, RGB_CHANNELS)
    gives_rows = not output_shape or len(output_shape) == 3
    if not (takes_images and gives_rows):
        raise ValueError(
            "an export maps (batch, 1 or 3, height, width) to (batch, boxes, 5 + classes), "
            f"but this one maps {list(input_shape)} to {output_shape}"
        )


def _count_classes(metadata: Metadata, output_shape: Shape | None) -> int:
    """Count by the names and by the output's columns, which must agree where there are both."""
    count = len(metadata.names)
    columns = _fixed_length(output_shape[-1]) if output_shape else None
    if columns is not None and metadata.nms_conf is None:
        class_columns = columns - Decoded.FIRST_CLASS
        if class_columns < 1 or (metadata.names and class_columns != count):
            raise ValueError(f"its output {output_shape} is not YOLOv3's (batch, boxes, 5 + classes)")
        count = class_columns
    if not count:
        raise ValueError("it does not say how many classes it has")
    return count


def _as_candidates(detections: Tensor, class_count: int, min_confidence: float) -> tuple[Tensor, Tensor]:
    """Turn (batch, n, 6) detections back into decoded rows. Those that share a box become one row again."""
    is_confident = ~(detections[..., Detection.CONFIDENCE] <= min_confidence)  # NaN is kept, to be reported
    image_indices, ranks = is_confident.nonzero(as_tuple=True)
    found = detections[image_indices, ranks]

    image_and_box = torch.column_stack([image_indices, found[:, Detection.BOX]])
    distinct, row_of_detection = image_and_box.unique(dim=0, return_inverse=True)
    image_column, corners = distinct.split([1, 4], dim=1)

    confidences = found.new_zeros(len(distinct), class_count)
    confidences[row_of_detection, found[:, Detection.CLASS].long()] = found[:, Detection.CONFIDENCE]
    objectness = confidences.amax(1, keepdim=True)
    rows = torch.cat([xyxy_to_xywh(corners), objectness, confidences / objectness], 1)
    return image_column.flatten().long(), rows
