"""Which files make a split, and which labels belong to each image. Three ordered lists of named rules decide.

1. `description` reads a YAML or `.data` file. For a plain folder, `discovery` tries the `SPLIT_RULES` of `split_rules`.
2. `label_sources` lists each split's images and applies its `LABEL_RULES`: a label file in its usual place (`pairing`,
   with the `PLACE_RULES` of `label_places`), a COCO JSON (`coco_files`), or any other file (`stray_labels`).
3. The result is a list of `parts.Part`: images with their labels as written, which `reading` then checks.

A new layout is one entry in one of these lists. `unmatched_labels` deals with label files that fit no image.
`class_names` finds the names of the classes, and `name_conflicts` checks them against those kept beside the labels.
`renaming` applies a YAML's `rename:`. `image_lists` reads a split that is given as a list of images.
"""
