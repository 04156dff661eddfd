"""Leads files through the readers and the analysis: in parallel, on a cluster, or from the cache."""
