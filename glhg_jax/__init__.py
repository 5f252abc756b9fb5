"""GLHG: graph reasoning for emotional support conversation, in JAX and Flax."""

from typing import TYPE_CHECKING, Any

from glhg_jax.base.errors import UserError

if TYPE_CHECKING:
    from glhg_jax.supporter import Reply, Supporter

__all__ = ["Reply", "Supporter", "UserError"]


def __getattr__(name: str) -> Any:
    """JAX is imported only when the model is asked for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from glhg_jax import supporter

    return getattr(supporter, name)
