"""Running chol inside XLA computations, through its foreign function interface. It imports no JAX.

A computation names its plan by the integer attribute `plan`. Its operands and results are the plan's buffers,
the workspace last. The handler is the C++ extension's, or where that was not built, one in Python that serves
only concrete arrays on a GPU.
"""
