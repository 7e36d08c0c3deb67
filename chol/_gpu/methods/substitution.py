"""Our own solves, by the factor's size `resident`, `streaming` and `relay`, and the streaming inverse."""

from __future__ import annotations

from collections.abc import Sequence

from chol._gpu.layout import Shape, View
from chol._gpu.methods import gram
from chol._gpu.plans import Argument, Builder, Card, Launch, Slot, launch, with_stand_in
from chol._kernels.mappings import power_of_two, run_width, substitution_constants
from chol._kernels.sources import source

_MOST_THREADS = 256
_BAND = 32


def count_runs(x: View) -> int:
    """How many runs of right-hand sides the whole batch has."""
    return x.members * -(-x.shape[-1] // run_width(x.shape[-1]))


def fits_resident(card: Card, x: View) -> bool:
    return x.n <= 256 and _triangle_bytes(x) <= card.shared_limit


def resident(plan: Builder, factors: View, b: View, x: View, conjugate: bool) -> None:
    add_resident(plan, "substitute", x, (*_operands(factors, b, x), x, x.members, *x.shape[-2:]), conjugate)


def add_resident(
    plan: Builder, name: str, x: View, problem: Sequence[Argument | View], conjugate: bool
) -> None:
    """Launch the kernel of this name and file, which is built on resident.cuh."""
    count, (n, columns), card = x.members, x.shape[-2:], plan.card
    runs, each = count_runs(x) // count, _triangle_bytes(x)

    def of_order(order: int) -> Launch:
        constants = substitution_constants(order, columns)
        groups = min(power_of_two(runs), _MOST_THREADS // constants["P"])
        team = constants["P"] * groups
        teams = max(1, 128 // team)
        while teams * team > max(team, 32) and teams * each > card.shared_limit // 4:
            teams //= 2
        blocks = -(-count // teams)
        grid = (blocks, max(1, min(-(-runs // groups), card.settings.blocks_to_fill // blocks)))
        kernel = source(f"{name}.cu", x.dtype, **constants), name
        return launch(*kernel, grid, (teams * team,), *problem, groups, conjugate, shared=teams * each)

    plan.add(with_stand_in(of_order(n), of_order(card.settings.capacity(n, x.size * n))))


def fits_streaming(card: Card, x: View) -> bool:
    return _most_warps(card, x) >= 2


def streaming(plan: Builder, factors: View, b: View, x: View, conjugate: bool) -> None:
    _stream(plan, "stream_solve", x, *_operands(factors, b, x), x, *x.shape[-2:], conjugate)


def relay(plan: Builder, factors: View, b: View, x: View, conjugate: bool) -> None:
    (n, columns), (forward, backward) = x.shape[-2:], relay_boards(plan, x, 2)
    kernels, shape = source("relay.cu", x.dtype, WIDTH=run_width(columns)), relay_shape(x)
    operands, problem = _operands(factors, b, x), (x.members, n, columns, conjugate)
    plan.add(launch(kernels, "relay_forward", *shape, *operands, *forward, *problem))
    plan.add(launch(kernels, "relay_backward", *shape, *operands[:2], forward[0], x, *backward, *problem))


def relay_boards(plan: Builder, x: View, directions: int) -> list[tuple[Slot, Slot]]:
    """For each direction, the boards of all runs and then a ticket counter, with every bit set."""
    size = count_runs(x) * x.n * run_width(x.shape[-1]) * x.dtype.itemsize
    scratch = plan.reserve(directions * (size + 8))
    plan.fill(scratch, 0xFF, directions * (size + 8))
    starts = [scratch.offset + direction * (size + 8) for direction in range(directions)]
    return [(Slot(scratch.base, start), Slot(scratch.base, start + size)) for start in starts]


def relay_shape(x: View) -> tuple[Shape, Shape]:
    return (count_runs(x) * -(-x.n // _BAND),), (_BAND,)


def inverse(plan: Builder, factors: View, x: View) -> None:
    w = plan.temporary(x.shape, x.dtype)
    _stream(plan, "stream_invert", w, factors, factors.layout(), w, x.n)
    gram.complete_inverse(plan, factors, w, x)


def _operands(factors: View, b: View, x: View) -> tuple[View, bytes, View, bytes]:
    return factors, factors.layout(x.batch), b, b.layout(x.batch)


def _stream(plan: Builder, name: str, x: View, *arguments: Argument | View) -> None:
    """Launch a kernel of stream_solve.cu, with a block for each run of the columns of `x`."""
    width, blocks = run_width(x.shape[-1]), count_runs(x)
    # Many warps shorten one solve; with solves enough to fill the card, they would mostly wait.
    useful = max(2, min(16, 2 * plan.card.settings.blocks_to_fill // blocks))
    warps = min(_most_warps(plan.card, x), -(-x.n // _BAND), useful)
    shared = (warps * _BAND * (_BAND + 1) + x.n * width) * x.dtype.itemsize
    kernels = source("stream_solve.cu", x.dtype, WIDTH=width)
    plan.add(launch(kernels, name, (blocks,), (32 * warps,), *arguments, shared=shared))


def _most_warps(card: Card, x: View) -> int:
    return (card.shared_limit // x.dtype.itemsize - x.n * run_width(x.shape[-1])) // (_BAND * (_BAND + 1))


def _triangle_bytes(x: View) -> int:
    return (x.n * (x.n + 1) // 2 | 1) * x.dtype.itemsize
