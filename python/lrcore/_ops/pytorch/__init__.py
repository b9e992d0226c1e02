"""The PyTorch forms of the operations, in modules named as those of the compiled forms are."""
