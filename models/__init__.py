"""Networks and their builders. Imports no sibling folder.

`spec` reads a model YAML as plain data, and `darknet` translates a .cfg into the same form. `builder` goes through its
rows, and `rows` checks each one and makes its layer from `blocks` or `head`. `yolo.Model` runs the layers.
`timm_backbone` makes a network of the package timm into one of these layers.
`branches` joins trained networks into one `Model` that has the classes of them all, and takes it apart again.
"""
