"""The methods that factor with cuSOLVER.

All use fill mode LOWER, which is the fast one, whatever the caller's triangle and layout: the one copy that
protects the input also transposes it if need be.
"""

from __future__ import annotations

from chol._gpu.layout import View
from chol._gpu.methods import triangles
from chol._gpu.plans import MOST_STREAMS, STREAM, Builder, Call, Repeat, Resource, Slot, at
from chol.cuda.cusolver import PREFIXES, Fill, data_type
from chol.errors import UnsupportedMethodError

_LARGEST_BATCHED = 46340  # n * n must fit the 32-bit integers of potrfBatched
_LONGEST_BATCH = 1 << 18  # in one call; longer ones have met the limits of CUDA's grid


def batched(plan: Builder, a: View, out: View, info: View) -> None:
    """One call of potrfBatched."""
    if a.n > _LARGEST_BATCHED:
        raise UnsupportedMethodError(f'method "batched" takes n up to {_LARGEST_BATCHED}. Use method="auto".')
    with triangles.completing(plan, out, info) as work:
        triangles.copy_lower(plan, a, work)
        pointers, handle = triangles.pointers(plan, work, a.batch), _handle(plan, 0, STREAM)

        def part(first: int, length: int) -> Call:
            matrices = Slot(pointers.base, pointers.offset + 8 * first, 8 * length)
            arguments = (handle, Fill.LOWER, a.n, matrices, a.n, at(info, first, length), length)
            return Call(f"cusolverDn{PREFIXES[a.dtype.char]}potrfBatched", arguments)

        turns, rest = divmod(a.members, _LONGEST_BATCH)
        if turns:
            plan.add(Repeat(turns, (part(0, _LONGEST_BATCH),)))
        if rest:
            plan.add(part(a.members - rest, rest))


def looped(plan: Builder, a: View, out: View, info: View) -> None:
    """Xpotrf on one matrix after another."""
    _each(plan, a, out, info, 1)


def streams(plan: Builder, a: View, out: View, info: View) -> None:
    """Xpotrf on several matrices at once: one alone leaves much of the GPU idle until n is very large."""
    _each(plan, a, out, info, min(MOST_STREAMS, a.members))


def _each(plan: Builder, a: View, out: View, info: View, width: int) -> None:
    n, kind = a.n, data_type(a.dtype)
    device_bytes, host_bytes = plan.card.potrf_workspace(n, a.dtype)
    scratch = [plan.reserve(device_bytes) for _ in range(width)]

    def factor(member: int) -> Call:
        number = member % width
        params = plan.borrow(Resource("cusolver params", number))
        host = plan.borrow(Resource("host memory", number, host_bytes))
        matrix = (Fill.LOWER, n, kind, at(work, member * n * n, width * n * n), n, kind)
        workspace = (scratch[number], device_bytes, host, host_bytes)
        arguments = (handles[number], params, *matrix, *workspace, at(info, member, width))
        return Call("cusolverDnXpotrf", arguments)

    with triangles.completing(plan, out, info) as work:
        triangles.copy_lower(plan, a, work)
        with plan.streams(width) as each_stream:
            handles = [_handle(plan, number, stream) for number, stream in enumerate(each_stream)]
            turns = a.members // width
            plan.add(Repeat(turns, tuple(map(factor, range(width)))))
            for member in range(turns * width, a.members):
                plan.add(factor(member))


def _handle(plan: Builder, number: int, stream: Slot) -> Slot:
    handle = plan.borrow(Resource("cusolver", number))
    plan.call("cusolverDnSetStream", handle, stream)
    return handle
