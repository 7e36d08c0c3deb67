"""Seconds to factor and solve one PyTorch matrix of each order from 1 to 300, on an idle GPU.

Unlike `bench`, it counts compiling and planning. Run it with empty caches, and then again.
"""

import time

import torch

import chol

matrices = [torch.eye(n, device="cuda") + 1 for n in range(1, 301)]
systems = [(a, a[:, :1].clone()) for a in matrices]
torch.cuda.synchronize()
start = time.perf_counter()
for a, b in systems:
    chol.solve(chol.cholesky(a), b)
torch.cuda.synchronize()
print(f"{time.perf_counter() - start:.2f} s")
