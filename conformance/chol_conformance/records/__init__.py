"""Records: what a run stores, and all that comparisons and reports read."""
