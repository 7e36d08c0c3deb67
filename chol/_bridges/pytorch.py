"""PyTorch tensors. On a GPU the work goes on PyTorch's current stream, so it needs no further ordering."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from chol._arguments import unsupported_dtype
from chol._bridges.native import Bridge, Cuda, Host
from chol.errors import InputError, InputTypeError


def bridge(tensor: Any, name: str) -> Bridge:
    import torch

    if tensor.requires_grad and torch.is_grad_enabled():
        raise InputError(
            f"`{name}` requires a gradient, and chol records none. Pass {name}.detach(), "
            "or call chol inside a torch.autograd.Function."
        )
    if tensor.layout != torch.strided:
        raise InputTypeError(f"`{name}` has layout {tensor.layout}. Pass {name}.to_dense().")
    if (tensor.is_floating_point() or tensor.is_complex()) and tensor.dtype.to_real().itemsize < 4:
        raise unsupported_dtype(name, tensor.dtype)
    if tensor.is_cuda:
        return TorchCuda(tensor.get_device())
    if not tensor.is_cpu:
        raise InputError(f"`{name}` is on {tensor.device}. Move it to the CPU or to a CUDA GPU.")
    return TorchHost()


class TorchHost(Host):
    library = "PyTorch"

    def take(self, array: Any, name: str) -> Any:
        return _plain(array).numpy()

    def take_out(self, out: Any) -> Any:
        return self.take(_written(out), "out")

    def give(self, result: Any) -> Any:
        import torch

        return torch.from_numpy(result)


class TorchCuda(Cuda):
    library = "PyTorch"

    def stream(self) -> Any:
        import torch

        return _cupy_stream(self.index, torch.cuda.current_stream(self.index).cuda_stream)

    # Bare capsules cross in both directions: with one stream on both sides there is nothing to wait for.
    def take(self, array: Any, name: str) -> Any:
        from torch.utils.dlpack import to_dlpack

        return super().take(to_dlpack(_plain(array)), name)

    def take_out(self, out: Any) -> Any:
        return self.take(_written(out), "out")

    def give(self, result: Any) -> Any:
        import torch

        return torch.from_dlpack(result.__dlpack__(stream=-1))


def _plain(tensor: Any) -> Any:
    """`tensor` with no gradient and with its lazy conjugation or negation, if any, carried out."""
    return (tensor.detach() if tensor.requires_grad else tensor).resolve_conj().resolve_neg()


def _written(out: Any) -> Any:
    import torch

    if out.is_conj() or out.is_neg():
        raise InputError("`out` is a conjugated or negated view. Pass the tensor itself.")
    # Autograd must learn that values which it may have saved are about to change.
    torch.autograd.graph.increment_version(out)
    return out


@dataclass(frozen=True, slots=True)
class _Borrowed:
    """A stream handle in the CUDA stream protocol."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@functools.lru_cache(maxsize=256)
def _cupy_stream(index: int, handle: int) -> Any:
    import cupy

    with cupy.cuda.Device(index):
        return cupy.cuda.Stream.from_external(_Borrowed(handle)) if handle else cupy.cuda.Stream.null
