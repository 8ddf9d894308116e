"""Label formats: from label files to `Annotations`, which hold boxes and classes as written, not yet checked.

Each format is one module that ends with a `LabelFormat` record. `registry` lists those that have one file per image;
pairing, caching and checking follow from the record. `coco` has one file for many images. `darknet` reads no labels,
only a dataset's description. A format's writer is beside its reader, and `writing` has what the writers share.
"""
