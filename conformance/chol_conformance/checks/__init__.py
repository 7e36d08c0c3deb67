"""What the checks of every operation share: their names, measures of error, and the findings on a reply."""
