"""From files to a checked `Dataset`. `read` describes a dataset, `scanning` reads it and `label_checks` checks it.

Several datasets are read one by one. `members` gives them the same classes and, with `vouching`, settles which of those
each one labels. `several` puts their images into splits, which `same_images` and `joining` make into one `Dataset`
each. `unlabelled` reads folders of images as a dataset that vouches for no class.
"""
