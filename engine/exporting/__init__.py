"""Exporting. `exporter` has a backend write a draft, and `verify` compares it with its source before it is kept."""
