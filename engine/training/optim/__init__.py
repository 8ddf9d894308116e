"""From gradients to new weights: the optimizers, their schedule, and the EMA of the result."""
