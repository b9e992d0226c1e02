"""Files in and out: readers, and the archives that hold saved models."""
