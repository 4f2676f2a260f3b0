"""The base of the immutable values."""

from typing import Any, NoReturn, Self

import numpy as np


class Value:
    """An object whose attributes, and the arrays among them, cannot change once it is made."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                value = value.view(np.ndarray)
                value.flags.writeable = False
            self.__dict__[name] = value

    @classmethod
    def _of(cls, **attributes: Any) -> Self:
        """Make one from attributes that are already checked."""
        made = object.__new__(cls)
        made._set(**attributes)
        return made

    def __deepcopy__(self, memo: object) -> Self:
        # scikit-learn's clone deep-copies parameters. A copy would only defeat the caches.
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed: make a new one")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)


class ComparableValue(Value):
    """A small value that equals any other with the same attributes, and so can key a cache."""

    def _key(self) -> tuple[Any, ...]:
        return tuple(
            (value.shape, *value.ravel().tolist()) if isinstance(value, np.ndarray) else value
            for _, value in sorted(vars(self).items())
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())
