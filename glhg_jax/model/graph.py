"""The hierarchical graph reasoner (section 3.3). Node 0 is the global cause, the last is the local intention."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.model.layers import MASKED, split_heads
from glhg_jax.model.linear import dense
from glhg_jax.model.packing import by_rows

Nodes = Float[Array, "batch nodes width"]
# How much the global and the local node take from each node, averaged over heads.
Attention = Float[Array, "batch 2 nodes"]


@dataclass(frozen=True)
class Edges:
    """Every edge that any example can have, sorted by receiver, and which of them each example does have."""

    receivers: Int[np.ndarray, " edges"]
    senders: Int[np.ndarray, " edges"]
    present: Bool[Array, "edges batch"]


def connect(real: Bool[Array, "batch nodes"], last_utterance: Bool[Array, "batch tokens"], window: int) -> Edges:
    """The global, local and contextual connections. Every node keeps its self-edge, so no softmax is empty."""
    local = real.shape[1] - 1
    receiver, sender = np.indices((local + 1, local + 1))
    is_global, is_local = (receiver == 0) | (sender == 0), (receiver == local) | (sender == local)
    receivers, senders = np.nonzero(is_global | is_local | (abs(receiver - sender) <= window))
    near_local = jnp.pad(last_utterance, ((0, 0), (1, 1)), constant_values=True).T
    allowed = ~is_local[receivers, senders, None] | near_local[np.minimum(receivers, senders)]
    present = (real.T[receivers] & real.T[senders] & allowed) | (receivers == senders)[:, None]
    return Edges(receivers, senders, present)


class GraphLayer(nn.Module):
    """Equations 4 to 8, with several heads. With `residual` the result is added through a gate that starts at zero."""

    heads: int
    residual: bool
    dtype: DTypeLike = jnp.float32
    mesh: Mesh | None = None

    def _project(self, nodes: Nodes, name: str) -> tuple[Array, Array, Array]:
        """W v for every node, and the receiver's and the sender's halves of a^T [W v_i || W v_j] (equation 6)."""
        width = nodes.shape[-1]
        projected = dense(width, self.dtype, use_bias=False, name=name)(nodes)
        messages = by_rows(split_heads(projected, self.heads)[0], self.mesh)
        vector = self.param(f"{name}_score", nn.initializers.normal(width**-0.5), (2, self.heads, width // self.heads))
        receiving, sending = jnp.einsum("bhnd,shd->snbh", messages, vector)
        return messages, receiving, sending

    @nn.compact
    def __call__(self, nodes: Nodes, edges: Edges) -> tuple[Nodes, Attention]:
        batch, count, width = nodes.shape
        global_messages, global_receiving, global_sending = self._project(nodes, "global_update")  # W_b
        messages, receiving, sending = self._project(nodes, "token_update")  # W_d
        # The global node's edges come first, one from every node in order.
        others = receiving[edges.receivers[count:]] + sending[edges.senders[count:]]
        scores = jax.nn.leaky_relu(jnp.concatenate([global_receiving[:1] + global_sending, others]), 0.2)
        scores = jnp.where(edges.present[..., None], scores, MASKED)
        weights = jraph.segment_softmax(scores, edges.receivers, count, indices_are_sorted=True)  # Equation 5.
        # Only scalars travel along the edges: as a matrix they mix the messages in one product.
        cells = edges.receivers * count + edges.senders
        matrix = jraph.segment_sum(weights.astype(messages.dtype), cells, count**2, True, True)
        matrix = matrix.reshape(count, count, batch, self.heads)
        updates = [
            jnp.einsum("rsbh,bhsd->brhd", matrix[:1], global_messages),  # Equation 4.
            jnp.einsum("rsbh,bhsd->brhd", matrix[1:], messages),  # Equations 7 and 8.
        ]
        update = jnp.concatenate([by_rows(part, self.mesh) for part in updates], 1)
        update = jax.nn.elu(by_rows(update.reshape(nodes.shape), self.mesh).astype(jnp.float32))
        if self.residual:
            update = nodes + self.param("gate", nn.initializers.zeros, (width,)) * update
        return update, jnp.stack([matrix[0], matrix[-1]]).astype(jnp.float32).mean(-1).transpose(2, 0, 1)


class GraphReasoner(nn.Module):
    layers: int
    heads: int
    window: int
    residual: bool
    dtype: DTypeLike = jnp.float32
    mesh: Mesh | None = None

    @nn.compact
    def __call__(
        self, nodes: Nodes, real: Bool[Array, "batch nodes"], last_utterance: Array
    ) -> tuple[Nodes, Attention]:
        """The updated nodes, and the attention averaged over layers."""
        edges, total = connect(real, last_utterance, self.window), jnp.zeros(())
        for index in range(self.layers):
            layer = GraphLayer(self.heads, self.residual, self.dtype, self.mesh, name=f"layer_{index}")
            nodes, attention = layer(by_rows(nodes, self.mesh), edges)
            total += attention
        return nodes, total / self.layers


class ConcatReasoner(nn.Module):
    """The paper's ablation: a linear layer over each node joined with the global and the local one.

    Like the graph it starts as the identity.
    """

    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, nodes: Nodes, real: Bool[Array, "batch nodes"], last_utterance: Array) -> tuple[Nodes, None]:
        joined = jnp.concatenate(jnp.broadcast_arrays(nodes[:, :1], nodes, nodes[:, -1:]), -1)
        mix = dense(nodes.shape[-1], self.dtype, kernel_init=nn.initializers.zeros, name="mix")
        return nodes + mix(joined), None
