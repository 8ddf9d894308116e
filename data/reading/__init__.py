"""From files to a checked `Dataset`. `read` describes a dataset, `scanning` reads it and `label_checks` checks it."""
