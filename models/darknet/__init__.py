"""Darknet's networks.

To read: `parser` reads a .cfg, and `translation` turns it into model rows that use `blocks`. `yolo_sections` reads the
head.

To write: `writing` turns any model into sections and values, with `convolutions` for the layers with weights.
"""
