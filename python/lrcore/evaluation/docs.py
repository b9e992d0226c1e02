"""Text that the docstrings of measures, splits and plots share."""

from collections.abc import Callable
from typing import TypeVar

from ..base.docs import expanded

Function = TypeVar("Function", bound=Callable[..., object])

_TEXT = {
    "errors": """
        truth : array-like of shape (n_rows,), or Ratings
            The true ratings.
        predicted : array-like of shape (n_rows,)
            One prediction for each.
        """,
    "returns_error": """
        Returns
        -------
        float
            The error; lower is better.
        """,
    "min_rating": """
        min_rating : float, optional
            The least value that is relevant. By default it is any above 0, and every click.
        """,
    "lists": """
        Parameters
        ----------
        top : result of `recommend`
            Anything with aligned `users`, `items` and `ranks`.
        test : Ratings, dataframe, sparse matrix, pairs or dict
            The held-out rows.
        n : int, optional
            Where the lists are cut; by default at the end of the longest.
        min_rating : float, optional
            The least value that is relevant. By default it is any above 0, and every click.

        Returns
        -------
        float
            The mean over the users of `top` who have a relevant test row; NaN if none has.
        """,
    "ratings": """
        ratings : Ratings, dataframe, path or sparse matrix
            The rows to split.
        """,
    "test_size": """
        test_size : float or int
            The share (a float) or the number (an int) of the pairs to test on.
        """,
    "cold_size": """
        test_size : float or int
            The share (a float) or the number (an int) of the ids to hold out.
        """,
    "seed": """
        random_state : int, generator or None
            The seed of the draw.
        """,
    "n_folds": """
        n_splits : int
            The number of folds.
        """,
    "given_n": """
        n : int
            How many items each test user keeps for training.
        test_users : float or int
            The share (a float) or the number (an int) of the users with more than `n` items.
        """,
    "by_time": """
        per_user : bool
            Whether each user's own latest pairs are taken, leaving at least one.
        at : date, text or number, optional
            Tests on everything from this time on, in place of `test_size`. Where the times are
            numbers, a date is counted from 1970.
        """,
    "last_n": """
        n : int
            How many of each user's items to test on.
        """,
    "rolling": """
        n_splits : int
            The number of periods. The last ends with the data.
        test_size : float or int
            The share (a float) or the number (an int) of the rows in each period.
        at : list of dates, text or numbers, optional
            The start of each period, in place of `n_splits` and `test_size`.
        """,
    "returns_split": """
        Returns
        -------
        train, test : Ratings
            The tuple also serves as scikit-learn's `cv=`.
        """,
    "ax": """
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib Axes
            Those that were drawn on.
        """,
    "returns_folds": """
        Returns
        -------
        sequence of (train, test)
            It also serves as scikit-learn's `cv=`.
        """,
}


def documented(function: Function) -> Function:
    """Fills in the text that the docstrings of this package share."""
    function.__doc__ = expanded(function.__doc__, _TEXT)
    return function
