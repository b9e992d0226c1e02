"""Operations on matrices of ratings and clicks."""
