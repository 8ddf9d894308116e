"""Keeping validation images out of training.

`signatures` reduces each image file to a hash and a thumbnail, and `similarity` finds the pairs that look alike and
have the same objects. From those, `shared` finds the copies that a dataset's own splits share,
and `across` those that are in another dataset.

If a dataset has no val split, `holdout` makes one. `groups` joins the copies and the video frames that must stay on one
side, and `balance` chooses among the groups. A checkpoint's `record` recognises the images that its weights have seen.
`by_name` is the split of the runs of version 0.1.0.
"""
