"""Weight files, and models given in their place.

`locate` finds the file that a user named, `sniffing` tells its kind, and that kind's reader returns `Weights`:

- `checkpoint` reads and writes our own, with `upgrade` for earlier versions and `local_paths` for what stays at home;
- `ultralytics` opens pickled models without running them, and `modules` rebuilds those and live ones;
- `darknet` reads Darknet's weights and those of `cfg_checkpoint`, and `darknet_names` finds their class names.

`as_files` saves the models that a `run` function was given as its weights.
"""
