"""Whether a dataset's classes survive the augmentations, decided once, before training.

Training assumes that a flip, a change of colour or a zoom leaves an object's class as it is. That is false for left
and right arrows, ripe and unripe fruit, or small and large coins. `crops` cuts out a sample of the labelled objects and
describes them, and `lookalikes` adds their unlabelled mirror images. `probe` fits a small classifier to pairs of
similar classes, with and without an augmentation. `decision` weakens or turns off an augmentation under which the
classifier can no longer tell a pair apart.
"""
