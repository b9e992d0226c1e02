"""What the recommenders hold and share."""
