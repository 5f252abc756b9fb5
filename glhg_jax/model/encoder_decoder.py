"""What every model shares whose memory is read by the backbone's decoder."""

import flax.linen as nn
from jaxtyping import Array, Float

from glhg_jax.data.batch import PAD, Batch, Capacity
from glhg_jax.model.generator import Generator, Memory, Params, nll
from glhg_jax.model.ops.dropout import Seeds
from glhg_jax.model.ops.packing import Packing
from glhg_jax.model.stepper import Stepper
from glhg_jax.model.transformer.network import BeforeLayers, Transformer
from glhg_jax.model.transformer.stepper import CrossAttentionStepper, DecoderWeights, decoder_weights


class EncoderDecoder(Generator):
    def setup(self) -> None:
        self.backbone = Transformer(self.architecture, self.dtype, self.remat, self.mesh)

    @nn.nowrap
    def _memory_capacity(self, batch: Batch, memory: Memory, capacity: Capacity) -> int | None:
        """The most real nodes that one device has."""
        return capacity.encoder

    @nn.nowrap
    def _before_layers(self, memory: Memory, packing: Packing) -> BeforeLayers | None:
        return None

    @nn.nowrap
    def _stepper_type(self) -> type[CrossAttentionStepper]:
        return CrossAttentionStepper

    def token_nll(self, batch: Batch, memory: Memory, capacity: Capacity, seeds: Seeds) -> Float[Array, "batch length"]:
        """GLHG's equations 9 and 11, computed on real tokens only."""
        inputs, labels = self.teacher_forcing(batch)
        packing = Packing.of((labels != PAD) & (batch.target[:, :1] != PAD), capacity.decoder, self.mesh)
        room, before = self._memory_capacity(batch, memory, capacity), self._before_layers(memory, packing)
        logits = self.backbone.decode(inputs, memory.nodes, memory.real, packing, room, seeds, before)
        return packing.unpack(nll(logits, packing.pack(labels)))

    @nn.nowrap
    def for_decoding(self, params: Params) -> DecoderWeights:
        return decoder_weights(params["backbone"], self.architecture, self.dtype, self.int8)

    @nn.nowrap
    def stepper(
        self, params: Params, prepared: DecoderWeights, batch: Batch, memory: Memory, capacity: Capacity
    ) -> Stepper:
        packing = Packing.of(memory.real, self._memory_capacity(batch, memory, capacity), self.mesh)
        backbone = Transformer(self.architecture, self.dtype, parent=None)
        return self._stepper_type()(backbone, params["backbone"], prepared, memory, packing)
