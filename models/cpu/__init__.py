"""Layers that give the usual results on a CPU in less time and memory.

`layers.use_cpu_layers` swaps them into a model for training. They compute with `winograd`, `batch_norm` and `pooling`,
which call torch's raw `kernels`. Inference uses only `winograd.WinogradConv`.
"""
