"""Matrix completion by the augmented Lagrange multiplier method."""
