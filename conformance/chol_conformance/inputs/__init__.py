"""What inputs are made of: random draws, matrices, families, layouts and the covering design."""
