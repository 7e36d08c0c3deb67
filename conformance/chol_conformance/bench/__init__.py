"""Timing whole calls, each library in its own worker.

In the worker, with only NumPy: `workload`, `inputs`, `covariances`, `calls`, `stopwatch`, `measurement`,
`residual`, `bare` and `ceilings`.
In the parent: `session` gathers the timings; `contest` holds them to `goals` and `sets`; `threshold`,
`tables` and `plot` read them.
"""
