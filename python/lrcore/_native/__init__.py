"""The compiled modules: one per instruction set, and the probe that chooses among them."""
