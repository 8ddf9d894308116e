"""A training run, from options to checkpoints.

`launch` starts one: afresh or through `resuming`, in this process or, through `relaunch`, as the ranks of
`distributed`, which `process_groups` connects. `evolve` launches many.

`preparation` turns the options into a `Setup`, with the help of `setup/`, `invariance/` and `memory`. `trainer` is the
loop. It gives each batch to `step`, which computes the terms of `objective` and updates the weights with `optim/`.
Between epochs it calls `validation`, `checkpointing`, `reporting` and the user's `callbacks`.
`partial/` deals with images whose labels are incomplete. `interruption` lets it stop where it can save.
"""
