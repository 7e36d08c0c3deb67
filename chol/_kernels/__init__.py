"""The CUDA kernels, and how they are specialised. Nothing here needs a GPU or CuPy."""
