"""PyTorch tensors: which can be taken, and those on the CPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from chol._arguments import unsupported_dtype
from chol._bridges.native import Bridge, Host
from chol.errors import InputError, InputTypeError

_CALL_OUTSIDE = "Call chol outside transforms such as torch.func.grad and jvp, and outside dispatch modes."


_P = ParamSpec("_P")
_R = TypeVar("_R")


def uncompiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes `function` a graph break for torch.compile, which would rewrite its NumPy calls as PyTorch's."""
    hidden: list[Callable[_P, _R]] = []

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        if not hidden:
            hidden.append(sys.modules["torch"].compiler.disable(function))
        return hidden[0](*args, **kwargs)

    return call


def is_recent(torch: Any) -> bool:
    """Whether this PyTorch has what `chol.torch` needs."""
    return hasattr(torch.library, "get_kernel")


def _how_to_differentiate() -> str:
    torch = sys.modules["torch"]
    if not is_recent(torch):
        return f"Derivatives and transforms need PyTorch 2.9 or later. Upgrade from {torch.__version__}."
    return "Pass each argument as one tensor, with torch.stack for a list, and leave `out` out."


def functions_for(first: Any, second: Any) -> Any:
    """What takes a call on tensors in place of the bridges, or None. Dynamo traces this."""
    torch = sys.modules["torch"]
    tensor = getattr(torch, "Tensor", ())  # another thread may be half way through importing it
    if not isinstance(first, tensor) or not (second is None or isinstance(second, tensor)):
        return None
    if not torch.compiler.is_dynamo_compiling():
        return _chooser()(first, second)
    if not is_recent(torch):
        return None
    from chol.torch import _compiled

    return _compiled


@functools.cache
def _chooser() -> Callable[[Any, Any], Any]:
    if not is_recent(sys.modules["torch"]):
        return lambda first, second: None
    from chol.torch._functions import functions_for

    return functions_for


def bridge(tensor: Any, name: str) -> Bridge:
    """For what `chol.torch` leaves: `out`, tensors in lists, and `plan`."""
    import torch

    _check_not_transformed(tensor, name)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise InputError(
            f"`{name}` requires a gradient, which this call cannot record. {_how_to_differentiate()}"
        )
    check_kind(tensor, name)
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise InputError(
            f"`{name}` has a forward-mode tangent, which this call would lose. {_how_to_differentiate()}"
        )
    check_has_memory(tensor, name)
    return cuda_bridge(tensor.get_device()) if tensor.is_cuda else TorchHost()


def check_kind(tensor: Any, name: str) -> None:
    """Refuse what chol cannot compute on, whatever wraps or traces it."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor and isinstance(
        tensor, (torch.nn.parameter.UninitializedTensorMixin, torch.masked.MaskedTensor)
    ):
        raise _not_ordinary(tensor, name)
    if tensor.is_nested:
        raise InputTypeError(f"`{name}` is a nested tensor. Pass each of {name}.unbind() in turn.")
    if tensor.layout != torch.strided:
        raise InputTypeError(f"`{name}` has layout {tensor.layout}. Pass {name}.to_dense().")
    if tensor.dtype not in dtypes():
        raise unsupported_dtype(name, tensor.dtype)
    if not (tensor.is_cpu or tensor.is_cuda):
        raise InputError(f"`{name}` is on {tensor.device}. Move it to the CPU or to a CUDA GPU.")


def check_has_memory(tensor: Any, name: str) -> None:
    if not tensor.data_ptr() and tensor.numel():
        raise InputError(f"`{name}` has no memory behind it. Pass a tensor that holds its values.")


def _not_ordinary(tensor: Any, name: str) -> InputTypeError:
    return InputTypeError(
        f"`{name}` is a {type(tensor).__name__}, whose values are not simply those in its memory. "
        "Pass an ordinary tensor."
    )


def _check_not_transformed(tensor: Any, name: str) -> None:
    """A bridge reads memory behind PyTorch's back, so no wrapper or tracer would learn of the call."""
    import torch

    kind = type(tensor)
    if not isinstance(tensor, torch.Tensor):
        raise InputTypeError(f"`{name}` is a {kind.__name__}, which holds no values. Pass a tensor.")
    # Tracers that were never imported are not running, and this one is slow to import.
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if torch.jit.is_tracing() or getattr(proxies, "get_proxy_mode", lambda: None)():
        raise InputTypeError(
            f"`{name}` is being traced, and the trace would keep this result as a constant. "
            "Trace with torch.compile, torch.export or make_fx, and not torch.jit.trace. "
            + _how_to_differentiate()
        )
    functorch = torch._C._functorch
    if (
        functorch.is_functorch_wrapped_tensor(tensor)
        or functorch.is_legacy_batchedtensor(tensor)
        or torch._is_functional_tensor(tensor)
    ):
        raise InputTypeError(
            f"`{name}` is wrapped by vmap, grad, jvp, functionalize or another transform of torch.func. "
            f"{_how_to_differentiate()}"
        )
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise _not_ordinary(tensor, name)


def unwrapped(tensor: Any) -> Any:
    """A tensor that PyTorch has just made, which must be plain memory."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise InputTypeError(f"PyTorch is wrapping the tensors that chol makes. {_CALL_OUTSIDE}")
    return tensor


@functools.cache
def dtypes() -> dict[Any, np.dtype[Any]]:
    """Those that chol takes, and NumPy's for each."""
    import torch

    integers = (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
    names = ("float32", "float64", "complex64", "complex128", "bool", *integers)
    return {getattr(torch, name): np.dtype(name) for name in names if hasattr(torch, name)}


class TorchHost(Host):
    library = "PyTorch"

    def take(self, array: Any, name: str) -> Any:
        try:
            return plain(array).numpy()
        except RuntimeError as error:  # a mode or a transform is wrapping even tensors from outside it
            message = f"PyTorch will not show the memory of `{name}` ({error}). {_CALL_OUTSIDE}"
            raise InputTypeError(message) from None

    def take_out(self, out: Any) -> Any:
        return self.take(written(out), "out")

    def give(self, result: Any) -> Any:
        import torch

        return torch.from_numpy(result)


@functools.cache
def cuda_bridge(index: int) -> Bridge:
    from chol._bridges.pytorch_cuda import bridge_on

    return bridge_on(index)


def plain(tensor: Any) -> Any:
    """`tensor` with no gradient and with its lazy conjugation or negation, if any, carried out."""
    return (tensor.detach() if tensor.requires_grad else tensor).resolve_conj().resolve_neg()


def written(out: Any) -> Any:
    import torch

    if out.is_conj() or out.is_neg():
        raise InputError("`out` is a conjugated or negated view. Pass the tensor itself.")
    # Autograd must learn that values which it may have saved are about to change.
    torch.autograd.graph.increment_version(out)
    return out
