"""Optional packages, imported where they are needed."""

import importlib
from types import ModuleType

from cgpdg.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import a module that one of our extras provides, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]!r}, which is not installed. "
            f"Install cgpdg with its {extra!r} extra: pip install '.[{extra}]' in the project's folder."
        ) from error
