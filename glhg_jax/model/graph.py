"""The hierarchical graph reasoner (section 3.3). Node 0 is the global cause, and T + 1 the local intention."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from glhg_jax.data.batch import Batch
from glhg_jax.model.generator import Memory
from glhg_jax.model.ops.attention import MASKED, split_heads
from glhg_jax.model.ops.linear import dense
from glhg_jax.model.ops.packing import by_rows
from glhg_jax.model.reasoner import Nodes, Reasoner

States = Float[Array, "batch nodes width"]
# How much the global and the local node take from each node, averaged over heads.
Attention = Float[Array, "batch 2 nodes"]


@dataclass(frozen=True)
class Edges:
    """Every edge that any example can have, sorted by receiver, and which of them each example does have."""

    receivers: Int[np.ndarray, " edges"]
    senders: Int[np.ndarray, " edges"]
    present: Bool[Array, "edges batch"]
    local: int


def connect(real: Bool[Array, "batch nodes"], last_utterance: Bool[Array, "batch tokens"], window: int) -> Edges:
    """The global, local and contextual connections. A node after the local one is linked to all, as the global is."""
    count, local = real.shape[1], last_utterance.shape[1] + 1
    receiver, sender = np.indices((count, count))
    # Links run both ways, so each kind is told by the pair's lower and higher index.
    lower, higher = np.minimum(receiver, sender), np.maximum(receiver, sender)
    is_global, is_local, is_contextual = (lower == 0) | (higher > local), higher == local, higher - lower <= window
    receivers, senders = pairs = np.nonzero(is_global | is_local | is_contextual)
    # Of the tokens, only those of the last utterance are linked to the local node.
    may_meet_local = jnp.pad(last_utterance, ((0, 0), (1, count - local)), constant_values=True).T
    allowed = ~is_local[pairs][:, None] | may_meet_local[lower[pairs]]
    self_edge = (receivers == senders)[:, None]  # Even padding keeps it, so that no softmax is empty.
    return Edges(receivers, senders, (real.T[receivers] & real.T[senders] & allowed) | self_edge, local)


class GraphLayer(nn.Module):
    """Equations 4 to 8, with several heads. With `residual` the result is added through a gate that starts at zero."""

    heads: int
    residual: bool
    dtype: DTypeLike = jnp.float32
    mesh: Mesh | None = None

    def _project(self, nodes: States, name: str) -> tuple[Array, Array, Array]:
        """W v for every node, and the receiver's and the sender's halves of a^T [W v_i || W v_j] (equation 6)."""
        width = nodes.shape[-1]
        projected = dense(width, self.dtype, use_bias=False, name=name)(nodes)
        messages = by_rows(split_heads(projected, self.heads)[0], self.mesh)
        vector = self.param(f"{name}_score", nn.initializers.normal(width**-0.5), (2, self.heads, width // self.heads))
        receiving, sending = jnp.einsum("bhnd,shd->snbh", messages, vector)
        return messages, receiving, sending

    @nn.compact
    def __call__(self, nodes: States, edges: Edges) -> tuple[States, Attention]:
        batch, count, width = nodes.shape
        global_messages, global_receiving, global_sending = self._project(nodes, "global_update")  # W_b
        messages, receiving, sending = self._project(nodes, "token_update")  # W_d
        # Edges are sorted by receiver, so the first `count` are those into the global node, one from each node.
        others = receiving[edges.receivers[count:]] + sending[edges.senders[count:]]
        scores = jax.nn.leaky_relu(jnp.concatenate([global_receiving[:1] + global_sending, others]), 0.2)
        scores = jnp.where(edges.present[..., None], scores, MASKED)
        weights = jraph.segment_softmax(scores, edges.receivers, count, indices_are_sorted=True)  # Equation 5.
        # Only scalars travel along the edges: as a matrix they mix the messages in one product.
        cells = np.ravel_multi_index((edges.receivers, edges.senders), (count, count))
        matrix = jraph.segment_sum(
            weights.astype(messages.dtype), cells, count**2, indices_are_sorted=True, unique_indices=True
        )
        matrix = matrix.reshape(count, count, batch, self.heads)
        updates = [
            jnp.einsum("rsbh,bhsd->brhd", matrix[:1], global_messages),  # Equation 4.
            jnp.einsum("rsbh,bhsd->brhd", matrix[1:], messages),  # Equations 7 and 8.
        ]
        update = jnp.concatenate([by_rows(part, self.mesh) for part in updates], 1)
        update = jax.nn.elu(by_rows(update.reshape(nodes.shape), self.mesh).astype(jnp.float32))
        if self.residual:
            update = nodes + self.param("gate", nn.initializers.zeros, (width,)) * update
        return update, jnp.stack([matrix[0], matrix[edges.local]]).astype(jnp.float32).mean(-1).transpose(2, 0, 1)


class GraphReasoner(Reasoner):
    @nn.compact
    def __call__(self, nodes: Nodes, batch: Batch) -> Memory:
        """The attention is averaged over layers."""
        config, states, total = self.config, nodes.states, jnp.zeros(())
        edges = connect(nodes.real, nodes.last_utterance, config.graph_window)
        for index in range(config.graph_layers):
            layer = GraphLayer(config.graph_heads, config.graph_residual, self.dtype, self.mesh, name=f"layer_{index}")
            states, attention = layer(by_rows(states, self.mesh), edges)
            total += attention
        return Memory(states, nodes.real, attention=total[..., 1 : nodes.local] / config.graph_layers)
