"""Linear models that score an item by a weighted sum over the items in a history."""
