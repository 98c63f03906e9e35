"""JAX, Flax and Grain."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={"jax": "jax", "flax": "flax"},
    pure="jax.jit jax.vmap jax.nn.initializers.** flax.compact flax.linen.initializers.**",
    returns_data="jax.numpy**",
    lazy="grain.**",
)
