"""From detections and labels to scores.

`matches` pairs an image's detections with its `truth`. From the pairs, `curves` ranks each class's detections,
`thresholds` chooses where to cut them, and `confusion` counts the mistaken classes. `coco_ap` has hotcoco compute AP.
`scores` gathers all of that in a `Metrics`, which `table` prints.
"""
