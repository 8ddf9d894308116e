"""Training, validation, prediction and export."""
