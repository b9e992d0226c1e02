"""What the rankers with item-to-item weights share."""
