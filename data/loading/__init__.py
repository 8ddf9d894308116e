"""From a `Dataset` to batches of uint8 images and their targets.

For training, `sampling` plans which images make each batch, and `loader` carries the plans out, in `workers` if there
are any. For each training image, `augment` draws a random view of the tiles that `mosaic` lays out, and `warp`
resamples them and maps their boxes. For validation, `scoring_loader` letterboxes each image. Both get their pixels from
`image_cache`, which decodes them on demand or once. Both give `annotations` of each picture, which become a batch.
With `--tile`, `tiles` first turns a split into one whose images are pieces of the large ones.
"""
