"""chol in PyTorch. `install()` puts it under PyTorch's own operators.

chol's functions are differentiable and traceable with no import of this. Importing it defines
`torch.ops.chol`, which an exported program that calls them needs.
"""

import torch as _torch

from chol._bridges.pytorch import is_recent as _is_recent
from chol.errors import UnavailableError as _UnavailableError

if not _is_recent(_torch):
    raise _UnavailableError(
        f"this is PyTorch {_torch.__version__}, in which chol takes only tensors that need no gradient. "
        "Upgrade to PyTorch 2.9 or later."
    )

from chol._calls import Call
from chol.torch._choices import calls
from chol.torch._install import install, installed, uninstall

__all__ = ["Call", "calls", "install", "installed", "uninstall"]
