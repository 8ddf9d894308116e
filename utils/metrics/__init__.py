"""From detections and labels to scores.

`matches` pairs an image's detections with its `truth`. From the pairs, `curves` ranks each class's detections, and
`thresholds` chooses where to cut them. `coco_ap` has hotcoco compute AP. `scores` gathers all of that in a `Metrics`,
which `table` prints.

`errors` gives each wrong detection a kind and each kind a cost, and `confusion` counts the mistaken classes. `suspects`
asks whether the labels are wrong instead, from the `evidence` on each object. `comparison` tells the difference between
two models from noise.
"""
