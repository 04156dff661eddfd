"""Plain data: snapshots as columns, and the results of analysing them."""
