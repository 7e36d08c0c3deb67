"""chol in JAX. `install()` puts it under JAX's own functions. chol's take tracers without this import."""

import jax as _jax

from chol.errors import UnavailableError as _UnavailableError

_OLDEST = (0, 8, 2)

if _jax.__version_info__ < _OLDEST:
    raise _UnavailableError(
        f"this is JAX {_jax.__version__}, in which chol takes only concrete arrays on one device. "
        f"Upgrade to JAX {'.'.join(map(str, _OLDEST))} or later."
    )

# Importing these also gives the primitives their rules.
from chol._calls import Call  # noqa: E402
from chol.jax._calls import calls  # noqa: E402
from chol.jax._install import install, installed, uninstall  # noqa: E402

__all__ = ["Call", "calls", "install", "installed", "uninstall"]
