"""From files to a checked `Dataset`.

`read` describes a dataset, which `fetching` downloads if it is missing, as `bundled` says for those that ship with the
package. `scanning` reads its splits, `label_checks` checks the labels, and `merging` joins rows into objects.
`drawn_pictures` refuses images on which detections were drawn.

Several datasets are read one by one. `members` gives them the same classes and, with `vouching`, settles which of those
each one labels. `several` puts their images into splits, which `same_images` and `joining` make into one `Dataset`
each. `unlabelled` reads folders of images as a dataset that vouches for no class.
"""
