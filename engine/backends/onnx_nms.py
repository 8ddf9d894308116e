"""Non-maximum suppression as ONNX operators, appended to an exported network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...utils.columns import Decoded
from ...utils.optional import require

if TYPE_CHECKING:
    from onnx import ModelProto

# The operators that changed between opsets 12 and 20 (Squeeze, Split and the reductions) are avoided.
_GRAPH = """
<ir_version: {ir_version}, opset_import: ["": {opset}]>
nms (float[batch, boxes, columns] decoded) => (float[batch, {max_det}, 6] output0)
<
    int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}, int64[1] second = {{1}}, int64[1] third = {{2}},
    int64[1] fifth = {{4}}, int64[1] sixth = {{5}}, int64[1] end = {{{columns}}}, int64[1] max_det = {{{max_det}}},
    int64[2] centre_columns = {{0, 1}}, int64[2] size_columns = {{2, 3}}, int64[2] image_and_box = {{0, 2}},
    int64[2] one_column = {{-1, 1}}, int64[4] more_rows = {{0, 0, {max_det}, 0}},
    int64[4] more_columns = {{0, 0, 0, {max_det}}}, int64[3] last_axis = {{0, 0, 1}},
    float half = {{0.5}}, float nothing = {{0.0}}, float[1] iou = {{{iou:.9f}}},
    float[1] lowest_threshold = {{{lowest_threshold:.9f}}}, float[{classes}] thresholds = {{{thresholds}}}
>
{{
    xywh = Slice(decoded, first, fifth, third)
    objectness = Slice(decoded, fifth, sixth, third)
    probabilities = Slice(decoded, sixth, end, third)
    {choose_labels}
    all_confidences = Mul(labels, objectness)
    passes = Greater(all_confidences, thresholds)
    confidences = Where(passes, all_confidences, nothing)
    by_class = Transpose<perm = [0, 2, 1]>(confidences)
    kept = NonMaxSuppression<center_point_box = 1>(xywh, by_class, max_det, iou, lowest_threshold)

    kept_places = Gather<axis = 1>(kept, image_and_box)
    kept_xywh = GatherND(xywh, kept_places)
    centres = Gather<axis = 1>(kept_xywh, centre_columns)
    sizes = Gather<axis = 1>(kept_xywh, size_columns)
    reach = Mul(sizes, half)
    top_left = Sub(centres, reach)
    bottom_right = Add(centres, reach)
    kept_confidences = GatherND(by_class, kept)
    confidence_column = Reshape(kept_confidences, one_column)
    kept_classes = Gather<axis = 1>(kept, second)
    class_column = Cast<to = 1>(kept_classes)
    rows = Concat<axis = 1>(top_left, bottom_right, confidence_column, class_column)

    shape = Shape(decoded)
    batch_size = Gather(shape, zero)
    image_numbers = Range(zero, batch_size, one)
    image_column = Reshape(image_numbers, one_column)
    kept_images = Gather<axis = 1>(kept, zero)
    is_own = Equal(image_column, kept_images)
    own_confidences = Where(is_own, kept_confidences, nothing)
    padded_confidences = Pad(own_confidences, more_columns)
    top_confidences, top_places = TopK<axis = 1>(padded_confidences, max_det)
    padded_rows = Pad(rows, more_rows)
    top_rows = Gather(padded_rows, top_places)
    top_column = Reshape(top_confidences, last_axis)
    is_detection = Greater(top_column, nothing)
    output0 = Where(is_detection, top_rows, nothing)
}}
"""
_EVERY_LABEL = "labels = Identity(probabilities)"
_BEST_LABEL = """
    best_probability, best_class = TopK<axis = 2>(probabilities, second)
    blank = Mul(probabilities, nothing)
    labels = ScatterElements<axis = 2>(blank, best_class, best_probability)
"""


def append_nms(
    network: "ModelProto", thresholds: Sequence[float], multi_label: bool, iou: float, max_det: int
) -> "ModelProto":
    """Return an ONNX model that reduces `network`'s output, `decoded`, to `output0`.

    That is (batch, max_det, 6): x1, y1, x2, y2, confidence, class, most confident first, then rows of zeros.
    `thresholds` has the confidence to exceed for each class.
    """
    onnx = require("onnx", "--nms")
    text = _GRAPH.format(
        ir_version=network.ir_version,
        opset=network.opset_import[0].version,
        columns=Decoded.FIRST_CLASS + len(thresholds),
        classes=len(thresholds),
        choose_labels=_EVERY_LABEL if multi_label else _BEST_LABEL,
        thresholds=", ".join(f"{threshold:.9f}" for threshold in thresholds),
        lowest_threshold=min(thresholds),
        iou=iou,
        max_det=max_det,
    )
    suppression = onnx.compose.add_prefix(onnx.parser.parse_model(text), "nms/", rename_outputs=False)
    merged = onnx.compose.merge_models(network, suppression, [("decoded", "nms/decoded")])
    input_batch = merged.graph.input[0].type.tensor_type.shape.dim[0]
    output_batch = merged.graph.output[0].type.tensor_type.shape.dim[0]
    output_batch.CopyFrom(input_batch)
    return merged
