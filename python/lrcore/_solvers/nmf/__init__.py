"""Non-negative factorisation."""
