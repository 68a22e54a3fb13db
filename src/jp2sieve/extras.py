"""Libraries that only some users need."""

import importlib
from typing import Any

from jp2sieve.errors import MissingExtraError


def extra(module: str, name: str, source: str) -> Any:
    """Import a module that the extra of that name installs, for the sake of `source`."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise MissingExtraError(source, f"needs {module}: pip install 'jp2sieve[{name}]'") from None
