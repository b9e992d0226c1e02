"""The only door to the kernels: one typed function per operation, which allocates its output."""
