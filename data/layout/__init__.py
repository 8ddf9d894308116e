"""Which files make a split. A description, given or discovered, leads to images, each paired with its labels."""
