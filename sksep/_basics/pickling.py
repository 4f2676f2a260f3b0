"""Pickles that name sksep's classes as users do, and never by their private modules.

Setting ``__module__`` would do that too, but it hides a class's source from ``inspect``, and
its examples from doctest.
"""

import copyreg
import pkgutil
import sys
from functools import cache
from types import ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]


def pickle_publicly() -> None:
    """Cover every class that is loaded. Each public package calls this when it loads more."""
    for module in _loaded():
        for value in list(vars(module).values()):
            if isinstance(value, type) and value.__module__ == module.__name__:
                copyreg.pickle(value, _reduce)


def new(public_name: str, part: str | None, *arguments: Any) -> Any:
    """Make an empty instance of a public class, or of the class ``part`` that it uses."""
    cls: Any = pkgutil.resolve_name(public_name)
    if part is not None:
        cls = getattr(sys.modules[cls.__module__], part)
    return cls.__new__(cls, *arguments)


new.__module__, new.__qualname__ = _PACKAGE, "_new"


def _reduce(instance: Any) -> Any:
    usual = instance.__reduce_ex__(4)
    if (
        usual[0] is not vars(copyreg)["__newobj__"]
        or (address := _address(instance.__class__)) is None
    ):
        return usual
    return new, (*address, *usual[1][1:]), *usual[2:]


@cache
def _address(cls: type) -> tuple[str, str | None] | None:
    """Give the arguments with which :func:`new` finds a class, if any do."""
    if name := _public_name(cls):
        return name, None
    # A private class, such as one kind of prior, is found beside a public one.
    for module in [sys.modules[cls.__module__], *_loaded()]:
        if vars(module).get(cls.__name__) is cls:
            for value in list(vars(module).values()):
                own = isinstance(value, type) and value.__module__ == module.__name__
                if own and (name := _public_name(value)):
                    return name, cls.__name__
    return None


def _public_name(cls: type) -> str | None:
    for package in _loaded():
        exports = () if "._" in package.__name__ else vars(package).get("__all__", ())
        if cls.__name__ in exports and getattr(package, cls.__name__) is cls:
            return f"{package.__name__}.{cls.__name__}"
    return None


def _loaded() -> list[ModuleType]:
    modules = sys.modules.copy()
    return [modules[name] for name in sorted(modules) if name.partition(".")[0] == _PACKAGE]
