"""The environments that `matrix` and `bisect` run in: CUDA libraries, preloaded over a Python."""
