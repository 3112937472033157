"""Re-exports that import their module on first use, because TensorFlow takes seconds to import."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_exports(package: str, **names_by_module: list[str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` (PEP 562) for `package`."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return find
