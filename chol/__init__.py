"""Cholesky factorization with one contract on the CPU and on CUDA GPUs."""

__version__ = "0.1.0"
