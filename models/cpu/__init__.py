"""Layers that give the usual results on a CPU in less time and memory."""
