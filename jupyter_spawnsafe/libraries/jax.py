"""JAX, and what is built on it."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={"jax": "jax", "flax": "flax", "dm_pix": "dm-pix"},
    pure="jax.jit jax.vmap jax.nn.initializers.** flax.compact flax.linen.initializers.**",
    returns_data="jax.numpy**",
    lazy="grain.**",
    stateless="jax.** flax.** optax.** dm_pix.**",
    state_setters="jax.config.** jax.distributed.** jax.default_device jax.enable_x64",
    only_reads="jax.** flax.** optax.**",
    freezes_globals="jax.jit jax.pmap",
    uses_state_of={
        "jax": "numpy",
    },
)
