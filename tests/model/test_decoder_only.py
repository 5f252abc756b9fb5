import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from glhg_jax.data.batch import PAD, Capacity
from glhg_jax.data.batches import SharingPlanner
from glhg_jax.data.corpus import load_corpus
from glhg_jax.data.dialogue import targets
from glhg_jax.data.template import Role, Template, Transcript
from glhg_jax.inference.predictor import Recollection
from glhg_jax.model.ops.prefix_tree import PrefixTree
from glhg_jax.model.transformer import decoder_only as passes
from tests.decoder_only import open_backbone, write_checkpoint
from tests.tiny import random_params

DIALOGUE = load_corpus("sample")["train"][0]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    write_checkpoint(folder := tmp_path_factory.mktemp("llama"), "llama")
    settings = {"model.adapter_rank": 2, "model.predict_strategy": True, "data.history_length": 400}
    return open_backbone(folder, settings)


@pytest.fixture(scope="module")
def trained(untrained):
    return dataclasses.replace(untrained, params=random_params(untrained.manifest.model()))


def batch_of(predictor, dialogue, intention="to be heard"):
    points = targets([dialogue], 0)
    return predictor.manifest.encoder()(points, [intention] * len(points))


_apply = jax.jit(lambda model, *inputs: model.apply(*inputs), static_argnums=(0, 3))


def nll(predictor, batch, capacity=Capacity(800, 120)):  # noqa: B008
    return np.asarray(_apply(predictor.manifest.model(), {"params": predictor.params}, batch, capacity).token_nll)


def test_a_dialogue_takes_one_pass(untrained):
    batch = batch_of(untrained, DIALOGUE)
    planner = untrained.manifest.model().planner(batch)
    (plan,) = planner.epoch(8, 8, (0,))
    assert plan[plan != PAD].tolist() == batch.row.tolist()
    # The last example whole, and of the others only their replies, which a strategy sets apart.
    assert planner.needs(plan[None], 8)[0, 0] <= planner.loads[-1, 0] + planner.loads[:-1, 1].sum()


def test_nothing_later_than_a_reply_reaches_it(trained):
    later = tuple(dataclasses.replace(turn, text="Something else entirely.") for turn in DIALOGUE.turns[-2:])
    changed = dataclasses.replace(DIALOGUE, turns=DIALOGUE.turns[:-2] + later)
    before, after = (nll(trained, batch_of(trained, dialogue)) for dialogue in (DIALOGUE, changed))
    np.testing.assert_allclose(before[:-1], after[:-1], atol=1e-5)
    assert np.abs(before[-1] - after[-1]).max() > 0.1


def test_the_nodes_reach_the_reply_only_through_the_gate(untrained, trained):
    for predictor, gate_is_open in ((untrained, False), (trained, True)):
        one, other = (nll(predictor, batch_of(predictor, DIALOGUE, text)) for text in ("to rest", "to be heard"))
        assert (np.abs(one - other).max() > 1e-3) == gate_is_open


def test_blocks_and_skipping_them_change_nothing(trained, monkeypatch):
    batch = batch_of(trained, DIALOGUE)
    in_blocks = nll(trained, batch)
    monkeypatch.setattr(passes, "_BLOCK", 10_000)
    np.testing.assert_allclose(in_blocks, nll(trained, batch, Capacity(801, 120)), atol=1e-4)


def test_a_turn_that_goes_on_from_the_last_has_the_same_replies(trained):
    batch, last = batch_of(trained, DIALOGUE), Recollection()
    together = trained.generate(batch)
    assert (batch.history[-1] != PAD).sum() > 2 * 64  # So there are several chunks.
    for row in (0, 2, 3, 3, 1):
        (alone,) = trained.generate(jax.tree.map(lambda x, row=row: x[row : row + 1], batch), None, last)
        assert alone.candidates[0].text == together[row].candidates[0].text
        assert alone.candidates[0].log_prob == pytest.approx(together[row].candidates[0].log_prob, abs=1e-3)
        np.testing.assert_allclose(alone.attention, together[row].attention, atol=1e-4)
    spoilt = jax.tree.map(lambda x: 2 * x, last.held.done)
    last.held = last.held._replace(done=spoilt)
    (again,) = trained.generate(jax.tree.map(lambda x: x[2:3], batch), None, last)
    # The earlier work was used, and not done again.
    assert abs(again.candidates[0].log_prob - together[2].candidates[0].log_prob) > 0.01


def test_too_little_capacity_gives_nan(trained):
    assert np.isnan(nll(trained, batch_of(trained, DIALOGUE), Capacity(64, 120))).any()


_tree = jax.jit(lambda rows: (tree := PrefixTree.of([rows], 29, None), tree.visible(0, 29)))


@given(st.lists(st.lists(st.integers(0, 1), max_size=5), min_size=6, max_size=6))
def test_every_token_of_a_tree_sees_exactly_its_own_past(rows):
    tokens = np.array([row + [PAD] * (5 - len(row)) for row in rows], np.int32)
    tree, visible = jax.device_get(_tree(tokens))
    planner = SharingPlanner(np.array([[len(row), 0] for row in rows]), [tokens])
    assert planner.needs(np.arange(6)[None], 6)[0, 0] == tree.used[0]
    for row, slots in zip(rows, tree.slots[0], strict=True) if tree.used[0] < 30 else ():
        for position, slot in enumerate(slots[: len(row)]):
            assert tree.tokens[0][visible[0, slot]].tolist() == row[: position + 1]
            assert tree.positions[0, slot] == position


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 60)), min_size=1, max_size=30))
def test_a_prompt_fits_and_keeps_the_system_message_and_the_newest_turn(sizes):
    template = Template([], Role([1], [2]), Role([3], [2, 9]), Role([4, 5], [2, 9]))
    turns = [(seeker, [100 + index] * size) for index, (seeker, size) in enumerate(sizes)]
    transcript = Transcript(template, [7, 7], turns, 50, 0)
    for end in range(1, len(turns) + 1):
        row, numbers, _ = transcript.prompt(end, [])
        assert len(row) < 50
        assert (row[:4], row[-1], max(numbers)) == ([1, 7, 7, 2], 4, end - 1)
        assert row == Transcript(template, [7, 7], turns[:end], 50, 0).prompt(end, [])[0]
