"""From detections and labels to scores. `coco_ap` matches them, and `scores` derives the curves and tables."""
