"""What each release of NVIDIA's wheels requires, exports and imports: the table, and what reads it."""
