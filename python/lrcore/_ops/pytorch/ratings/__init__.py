"""The PyTorch forms of the operations on ratings and clicks."""
