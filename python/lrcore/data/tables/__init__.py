"""The one set of rules by which a table, from a file or from memory, becomes ids and numbers."""
