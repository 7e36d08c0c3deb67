"""The GPU path. It knows pointers and streams, and no array library.

`operations` and `methods` turn shapes and strides into a plan, which is plain data (`plans`) and needs no
GPU. `replay` runs a plan through the driver. `backend` caches plans for the bridges, whose libraries allocate
all memory.
"""
