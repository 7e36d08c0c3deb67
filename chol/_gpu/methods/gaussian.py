"""Log-determinants, and a Gaussian's log-density with its gradient. Vectors are columns here."""

from __future__ import annotations

from chol._gpu.layout import View
from chol._gpu.methods import crossovers, fused, inversion, triangular
from chol._gpu.plans import Argument, Builder, launch
from chol._kernels.mappings import power_of_two
from chol._kernels.sources import source

_THREADS = 256  # as in terms.cu


def logdet(plan: Builder, factors: View, out: View) -> None:
    _sum(plan, "logdet", factors, out)


def fused_density(plan: Builder, covariances: View, x: View, density: View, factors: View, z: View) -> None:
    fused.add(plan, "density", covariances, factors, x, x.layout(z.batch), density, z)


def density_from_factors(plan: Builder, factors: View, x: View, density: View, z: View) -> None:
    y = plan.temporary(z.shape, z.dtype)
    triangular.solve(plan, triangular.System(factors, x, y))
    _sum(plan, "finish_density", factors, density, y)
    back = triangular.System(factors.transposed(), y, z, upper=True, conjugate=z.dtype.kind == "c")
    triangular.solve(plan, back)


def gradient(plan: Builder, factors: View, z: View, weights: View, out: View) -> None:
    """`weights` are matrices of order 1, and `out` is row-major."""
    operands = z, z.layout(), weights, weights.layout()
    if crossovers.fuses_inverse(plan.card, out):
        fused.add(plan, "density_gradient", factors, out, *operands)
        return
    inversion.flow(plan, factors, out)
    _add(
        plan, "finish_gradient", out, out.members * out.n, out.n, out.members, out.n, _team(out.n), *operands
    )


def _sum(plan: Builder, name: str, factors: View, out: View, *rest: View) -> None:
    n = factors.n
    _add(plan, name, factors, out.size, n, factors.layout(out.shape), out, out.size, n, _team(n), *rest)


def _add(plan: Builder, name: str, first: View, teams: int, n: int, *rest: Argument | View) -> None:
    blocks = -(-teams * _team(n) // _THREADS)
    plan.add(launch(source("terms.cu", first.dtype), name, (blocks,), (_THREADS,), first, *rest))


def _team(n: int) -> int:
    """The threads that share n entries."""
    return min(power_of_two(-(-n // 4)), _THREADS)
