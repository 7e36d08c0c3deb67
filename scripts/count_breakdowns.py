"""Count how often a Cholesky and LAPACK fail on the same float32 Gaussian kernels near breakdown.

    python scripts/count_breakdowns.py chol-cuda-blocked chol-simd

A target names a method and its device, or a function as in `chol-conformance run`. The exit code is 1 if one
fails more often than LAPACK's spotrf, beyond sampling error.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import spotrf
from scipy.stats import binomtest

from chol.errors import CholError
from chol_conformance import targets
from chol_conformance.commands.options import count
from chol_conformance.model.case import Operation
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.libraries import adapter_for

SIGNIFICANT = 0.025  # one-sided, which matches an excess of two standard errors
WIDTHS = (0.25, 2.0)
JITTERS = (1.0, 8.0)  # in units of u sqrt(n); from n = 128 to 1024, LAPACK's failures end in this range


def kernels(number: int, n: int) -> Iterator[np.ndarray]:
    """exp(-|x - y|^2 / width) + jitter I on points of the unit cube. Both parameters are log-uniform."""
    random = np.random.default_rng(n)
    for _ in range(number):
        width, jitter = np.exp(random.uniform(*np.log([WIDTHS, JITTERS]).T))
        squares = sum((x[:, None] - x) ** 2 for x in random.random((3, n)))
        yield (np.exp(-squares / width) + jitter * math.sqrt(n) * 2.0**-24 * np.eye(n)).astype(np.float32)


def fails(adapter: Adapter, a: np.ndarray) -> bool:
    try:
        answer = adapter.call(Operation.FACTOR, [adapter.arrays.upload(a)], {"upper": False})
    except Exception as error:
        if adapter.says_not_positive_definite(error):
            return True
        raise
    reported = answer.info is not None and adapter.arrays.download(answer.info).any()
    return bool(reported or not np.isfinite(adapter.arrays.download(answer.outputs[0])).all())


class Excess(NamedTuple):
    """Failures beyond LAPACK's. The matrices are the same, so only those on which the two differ count."""

    alone: int  # the target failed, and LAPACK did not
    spared: int  # the reverse
    standard_error: float
    chance: float  # of so many `alone` or more, if both fail equally often: McNemar's exact test

    @classmethod
    def of(cls, ours: np.ndarray, lapacks: np.ndarray) -> "Excess":
        alone, spared = int((ours & ~lapacks).sum()), int((lapacks & ~ours).sum())
        error = math.sqrt(alone + spared - (alone - spared) ** 2 / len(ours))
        chance = binomtest(alone, alone + spared, alternative="greater").pvalue if alone else 1.0
        return cls(alone, spared, error, chance)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="+", metavar="TARGET")
    parser.add_argument("--n", type=count, default=512, help="the order (default: %(default)s)")
    parser.add_argument("--count", type=count, default=1000, help="kernels (default: %(default)s)")
    args = parser.parse_args(arguments)
    try:
        adapters = [adapter_for(targets.resolve(name)) for name in args.targets]
        rows = [
            [spotrf(a, lower=True)[1] != 0, *(fails(adapter, a) for adapter in adapters)]
            for a in kernels(args.count, args.n)
        ]
    except (CholError, ImportError) as error:
        parser.error(str(error))
    lapacks, *columns = np.array(rows).T
    print(f"Of {args.count} kernels of n = {args.n}, SciPy's spotrf fails on {lapacks.sum()}.")
    if lapacks.all() or not lapacks.any():
        parser.error("these kernels do not straddle LAPACK's breakdown. Raise --n or --count.")
    excesses = [Excess.of(column, lapacks) for column in columns]
    for name, column, (alone, spared, error, chance) in zip(args.targets, columns, excesses, strict=True):
        print(
            f"{name} fails on {column.sum()}: {alone - spared:+} ± {error:.1f} (one standard error; "
            f"{alone} that LAPACK factors, less {spared} that it does not). "
            + ("MORE OFTEN than LAPACK." if chance < SIGNIFICANT else "No more often than LAPACK.")
        )
    return int(any(excess.chance < SIGNIFICANT for excess in excesses))


if __name__ == "__main__":
    sys.exit(main())
