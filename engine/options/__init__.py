"""One options class a command. Nothing here imports torch, so that `--help` is instant."""
