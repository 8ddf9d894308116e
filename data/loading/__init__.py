"""From a `Dataset` to batches. `sampling` picks images, `image_cache` decodes them and `augment` makes pictures."""
