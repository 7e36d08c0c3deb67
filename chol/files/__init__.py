"""Matrices in files: NumPy's formats, Matrix Market, and tables as people save them."""

from chol.files.options import ReadOptions
from chol.files.reading import read_matrix
from chol.files.symmetry import describe_asymmetry
from chol.files.writing import write_matrix

__all__ = ["ReadOptions", "describe_asymmetry", "read_matrix", "write_matrix"]
