"""Data sets: label formats, augmentation and batches."""
