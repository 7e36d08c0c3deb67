"""A conformance suite for dense linear algebra. `target` declares what your own function promises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chol_conformance.targets.declaration import target
else:

    def __getattr__(name):
        # pytest imports this package for its plugin in every run, which must not cost an import of NumPy.
        if name != "target":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from chol_conformance.targets.declaration import target

        return target


__all__ = ["target"]
