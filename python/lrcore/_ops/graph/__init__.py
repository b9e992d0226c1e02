"""Operations that find neighbours, and that work on their graphs."""
