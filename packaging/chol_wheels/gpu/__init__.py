"""Which GPUs and drivers the kernels in a binary can run on."""
