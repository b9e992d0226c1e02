"""Item and user features, for any recommender that takes them."""
