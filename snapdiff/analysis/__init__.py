"""From snapshots to a report: summaries, trends, blame, recognisers, noise and the balance."""
