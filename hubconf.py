"""Models for torch.hub: `torch.hub.load("path/to/checkout", "custom", "best.pt", source="local")`."""

from yolov3.engine.detection.hub import custom, yolov3, yolov3_spp, yolov3_tiny

__all__ = ["custom", "yolov3", "yolov3_spp", "yolov3_tiny"]
