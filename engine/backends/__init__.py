"""Running a network in any format, and writing the formats that it is exported to.

To run: `multi.DetectMultiBackend` has `members` open each file as a `base.Network`, and pools the boxes of an ensemble.
Checkpoints and Darknet weights run in `pytorch`. An export runs in the `exported.ExportedNetwork` of its format, which
reads the `metadata` in the file. `input_size` settles the size that images are scaled to.

To write: the exporter gives a `record.ExportJob` to the writer of a format, which converts the module that `tracing`
makes. `decoding` turns the head's outputs into boxes, in that module or after a raw export. `onnx_graph` and `onnx_nms`
build the graph that ONNX and OpenVINO share. `provenance` chooses what an export tells of its training.
`onnx_int8` and `quantization` serve `--int8`, and `converters` runs other makers' converters in their own processes.

Each module in `formats` holds one format: its writer, its runtime and the `record.ExportFormat` that registers both.
"""
