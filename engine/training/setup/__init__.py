"""What a run starts from. `preparation` calls these modules in order.

`splits` reads the data. `keeping` decides which classes of the starting weights stay untouched, and `kept` holds them.
`initial_model` builds the network, and `transfer` finds what pretrained weights can give it. `recipe` then chooses the
hyperparameters, under those of `user_hyp`. `autoanchor` fits the anchors, and `initial_model` sets the first weights.
With `--tile`, `tiles` cuts up the train split before the recipe is chosen. With `--backbone`, `backbone` builds the
network on ImageNet weights.
"""
