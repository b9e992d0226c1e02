"""Threads, memory, interrupts, progress, random streams, rules and the instruction set."""
