"""Timing whole calls, each library in its own worker.

In the worker, with only NumPy: `workload`, `inputs`, `calls`, `stopwatch`, `measurement`, `bare`
and `ceilings`.
In the parent: `session` gathers the timings; `goals`, `threshold`, `tables` and `plot` read them.
"""
