"""MoEL, the mixture of empathetic listeners (Lin et al. 2019).

One decoder layer listens for each emotion and one for all. The backbone's decoder, the meta listener, reads their sum.
"""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from glhg_jax.data.batch import Batch
from glhg_jax.model.baselines.emotional import EMOTIONS, Emotional
from glhg_jax.model.generator import Memory, Params
from glhg_jax.model.ops.dropout import Seeds, branch
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.transformer.layers import Hidden, Layer
from glhg_jax.model.transformer.network import BeforeLayers, LayerCall
from glhg_jax.model.transformer.stepper import CrossAttentionStepper, DecoderWeights, decoder_weights

_LISTENERS = 1 + len(EMOTIONS)


def _shares(memory: Memory, packing: Packing) -> Float[Array, "listeners rows slots 1"]:
    """Each listener's weight at each packed position."""
    return jnp.moveaxis(packing.spread(memory.kept), -1, 0)[..., None]


class _MixingStepper(CrossAttentionStepper):
    def _through(self, layers: Sequence[Callable[[Hidden], Hidden]], x: Hidden, live: Packing) -> Hidden:
        heard = jnp.stack([listen(x) for listen in layers[:_LISTENERS]])
        return super()._through(layers[_LISTENERS:], (_shares(self._memory, live) * heard).sum(0), live)


class Moel(Emotional):
    def setup(self) -> None:
        super().setup()
        self.emotion_keys = nn.Dense(len(EMOTIONS), use_bias=False)
        self.listeners = Layer(self.architecture, True, self.dtype)

    def encode(self, batch: Batch, capacity: int | None = None, seeds: Seeds = None) -> Memory:
        """`kept` has the listeners' weights: 1 for the shared one, and each emotion's probability."""
        memory, query = self._context(batch, capacity, seeds)
        logits = self.emotion_keys(query)
        shares = jnp.pad(jax.nn.softmax(logits), ((0, 0), (1, 0)), constant_values=1)
        return memory._replace(terms=self._emotion_loss(logits, batch), kept=shares)

    @nn.nowrap
    def _before_layers(self, memory: Memory, packing: Packing) -> BeforeLayers:
        def mixture(x: Hidden, call: LayerCall, token_seeds: Seeds, seeds: Seeds) -> Hidden:
            def listen(layer: Layer, total: Hidden, index: Array, share: Array) -> tuple[Hidden, None]:
                return total + share * call(layer, x, branch(token_seeds, index), branch(seeds, index))[0], None

            scan = nn.scan(listen, variable_axes={"params": 0}, split_rngs={"params": True})
            return scan(self.listeners, jnp.zeros_like(x), jnp.arange(_LISTENERS), _shares(memory, packing))[0]

        return mixture

    @nn.nowrap
    def for_decoding(self, params: Params) -> DecoderWeights:
        backbone, shape = params["backbone"], self.architecture
        layers = jax.tree.map(lambda *x: jnp.concatenate(x), params["listeners"], backbone["decoder"]["layers"])
        deeper = dataclasses.replace(shape, decoder_layers=_LISTENERS + shape.decoder_layers)
        return decoder_weights(backbone | {"decoder": {"layers": layers}}, deeper, self.dtype, self.int8)

    @nn.nowrap
    def _stepper_type(self) -> type[CrossAttentionStepper]:
        return _MixingStepper
