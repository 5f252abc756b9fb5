import jax
import numpy as np
import pytest

from glhg_jax.model.graph import Edges, GraphLayer, connect

TOKENS, WIDTH, HEADS, WINDOW = 9, 8, 2, 2
LOCAL = TOKENS + 1
# A full example; one with padding; one with no situation; one in which the seeker has not spoken.
REAL = np.ones((4, TOKENS + 2), bool)
REAL[1, 7:LOCAL] = REAL[2, 0] = REAL[3, LOCAL] = False
LAST = np.zeros((4, TOKENS), bool)
LAST[0, 6:] = LAST[1, 2:5] = LAST[2, 8:] = True
NODES = np.random.default_rng(0).standard_normal((4, TOKENS + 2, WIDTH), np.float32)


def neighbours(example, node):
    """Section 3.3, in words."""

    def linked(a, b):
        if a == 0:  # "Node g is connected to all the other nodes."
            return True
        if b == LOCAL:  # "Node l should only be connected to tokens in the last utterance and global feature."
            return LAST[example, a - 1]
        return b - a <= WINDOW

    real = REAL[example]
    return [j for j in range(TOKENS + 2) if j == node or (real[node] and real[j] and linked(*sorted((node, j))))]


def equations_4_to_8(params, example, node):
    name = "global_update" if node == 0 else "token_update"
    heads = []
    for head, weights in enumerate(np.split(params[name]["kernel"], HEADS, 1)):
        a, v = params[f"{name}_score"][:, head].ravel(), NODES[example]
        near = neighbours(example, node)
        f = np.array([a @ np.concatenate([v[node] @ weights, v[j] @ weights]) for j in near])
        f = np.where(f > 0, f, 0.2 * f)  # Equation 6.
        alpha = np.exp(f) / np.exp(f).sum()  # Equation 5.
        total = sum(share * (v[j] @ weights) for share, j in zip(alpha, near, strict=True))
        heads.append(np.where(total > 0, total, np.expm1(total)))  # Equations 4, 7 and 8.
    return np.concatenate(heads)


def layer_and_params(residual):
    layer, edges = GraphLayer(HEADS, residual), connect(REAL, LAST, WINDOW)
    return layer, jax.device_get(jax.jit(lambda: layer.init(jax.random.key(0), NODES, edges))()["params"]), edges


def apply(layer, params, edges):
    return jax.device_get(jax.jit(lambda: layer.apply({"params": params}, NODES, edges))())


@pytest.mark.parametrize("residual", [False, True])
def test_layer_matches_the_equations(residual):
    layer, params, edges = layer_and_params(residual)
    expected = np.array([[equations_4_to_8(params, e, node) for node in range(TOKENS + 2)] for e in range(4)])
    if residual:
        np.testing.assert_array_equal(apply(layer, params, edges)[0], NODES)  # It starts as the identity.
        params["gate"] = np.linspace(-1, 1, WIDTH, dtype=np.float32)
        expected = NODES + params["gate"] * expected
    nodes, attention = apply(layer, params, edges)
    np.testing.assert_allclose(nodes, expected, atol=1e-5)
    for example in range(4):
        assert np.flatnonzero(attention[example, 0]).tolist() == neighbours(example, 0)
        assert np.flatnonzero(attention[example, 1]).tolist() == neighbours(example, LOCAL)


@pytest.mark.parametrize("kind", ["global", "local", "contextual"])
def test_each_edge_type_changes_the_output(kind):
    layer, params, edges = layer_and_params(False)
    ends = np.stack([edges.receivers, edges.senders])
    kinds = np.where((ends == 0).any(0), "global", np.where((ends == LOCAL).any(0), "local", "contextual"))
    kept = (kinds != kind) | (edges.receivers == edges.senders)
    without = Edges(edges.receivers, edges.senders, edges.present & kept[:, None], LOCAL)
    assert np.abs(apply(layer, params, edges)[0] - apply(layer, params, without)[0])[0].max() > 0.05
