"""Dataset readers, images, augmentation, loading and detection sources."""
