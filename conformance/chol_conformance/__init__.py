"""A differential conformance suite for Cholesky implementations."""
