"""The PyTorch forms of the operations on neighbour graphs."""
