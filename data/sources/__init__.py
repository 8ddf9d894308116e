"""What detect reads. `find` turns `--source` into sources, and `frames` or `live` decodes them into frames."""
