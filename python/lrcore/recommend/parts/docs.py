"""Text that the docstrings of every recommender share."""

RECOMMENDER_TEXT = {
    "rows": """
        X : Ratings, dataframe, path, sparse matrix, pairs or dict
            Rows of user, item and, where there are any, rating and time. A sparse matrix is
            users × items. A dict maps each user to a list of items, or to ratings by item.
        """,
    "values": """
        y : array-like of shape (n_rows,), optional
            The ratings, if `X` holds only pairs of ids.
        """,
    "features": """
        item_features, user_features : Features, dataframe or path, optional
            A row for each item, or user. An id that only they name joins the model, and is scored
            by its features until it has a history. `LinearRanker`, `NextItem`, `ImplicitALS`,
            `ALS` and `BayesianMF` take them.
        """,
    "half_life": """
        half_life : str, timedelta, float or "auto", optional
            The age at which a click counts half: a duration such as "30d", or a number in the unit
            of the times. Age counts back from the latest time that the model has seen. "auto"
            tries several on the latest fifth of the rows, and sets `half_life_`.
        """,
    "length": """
        n : int
            The length of each list. A list is shorter only if fewer items qualify.
        """,
    "exclude_seen": """
        exclude_seen : bool
            Whether the user's own items, liked or not, are kept off the list.
        """,
    "filters": """
        exclude, candidates : items or pairs, optional
            What may not be listed, and the only things that may. Items are ids, a mask over
            `item_ids_` or an `item_filter`. Pairs, as a table or as {user: [items]}, give each
            list its own items. Both apply before the list is cut.
        """,
    "shaping": """
        groups : mapping, Series or the result of `item_groups`, optional
            The group of each item, such as its genre or its seller.
        max_per_group : int, optional
            The most items of one group in a list. Items without a group are not capped.
        novelty : float from 0 to 1
            How far to lean from popular items.
        diversity : float from 0 to 1
            How far to lean from items like those already listed.
        """,
    "returns_lists": """
        Returns
        -------
        Recommendations
            The lists, best first, with the model's own scores.
        """,
}
