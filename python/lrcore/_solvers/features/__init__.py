"""Maps from the features of users or items to what their histories would have shown."""
