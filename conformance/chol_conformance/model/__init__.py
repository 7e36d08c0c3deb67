"""Plain data that passes between the stages of a run. It imports nothing else of the suite."""
