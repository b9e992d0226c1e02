"""Models of a table's standardised columns, from which its missing cells are filled."""
