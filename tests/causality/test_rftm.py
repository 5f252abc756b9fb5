import jax
import numpy as np
import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.causality import store
from glhg_jax.causality.events import Event
from glhg_jax.causality.rftm import RFTM, EventInputs, RFTMConfig
from glhg_jax.causality.table import CausalTable
from glhg_jax.causality.training import TrainingConfig, train_encoder, with_random_subjects
from tests.causality.knowledge import small_reranker


def unit(vector):
    return vector / (np.linalg.norm(vector) or 1)


def test_the_factored_model_is_webers_sum_over_a_full_tensor():
    random = np.random.default_rng(0)
    words, pretrained = random.integers(0, 9, (3, 4, 2)), random.normal(size=(3, 4, 6))
    words[0, 1:], pretrained[0, 1:] = 0, 0
    inputs = EventInputs(words, pretrained, np.array([False, True, True]), np.array([False, False, True]))
    model = RFTM(RFTMConfig(words=9, width=5, rank=7))
    shapes = jax.eval_shape(model.init, jax.random.key(0), inputs)["params"]
    p = {name: random.normal(size=value.shape) for name, value in shapes.items()}
    tensor = np.einsum("ri,jr,kr->ijk", p["tensor_output"], p["tensor_predicate"], p["tensor_argument"])

    for row, vector in enumerate(jax.jit(model.apply)({"params": p}, inputs)):
        offsets = [sum(p["word_offsets"][word] for word in slot if word) for slot in words[row]]
        slots = [unit(part @ p["projection"] + offset) for part, offset in zip(pretrained[row], offsets, strict=True)]
        arguments = [slots[1], slots[2] if inputs.has_object[row] else p["no_object"], slots[3]]
        event = sum((tensor @ argument @ slots[0]) @ role for argument, role in zip(arguments, p["roles"], strict=True))
        event += sum(slot @ linear for slot, linear in zip(slots, p["linear"], strict=True))
        np.testing.assert_allclose(vector, unit(event + p["negation"] * inputs.negated[row]), atol=1e-5)


def test_only_events_with_an_object_and_no_subject_borrow_one():
    words = np.array([[1, 0, 2, 0], [3, 4, 5, 0], [6, 0, 7, 0], [8, 0, 0, 0]])[..., None]
    inputs = jax.device_put(EventInputs(words, words / 10, words[:, 2, 0] > 0, np.zeros(4, bool)))
    lent = jax.jit(with_random_subjects)(inputs)
    assert lent.words[..., 0].tolist() == [[1, 0, 2, 0], [3, 4, 5, 0], [6, 5, 7, 0], [8, 0, 0, 0]]
    np.testing.assert_allclose(lent.pretrained, lent.words / 10, rtol=1e-6)


def test_training_brings_each_cause_nearest_its_own_effect(language):
    causes, effects = "sing dig read swim cook lie pray knit vote hunt sail bake", "limp owe yawn melt win fly"
    ends = [Event(verb, object=thing) for verb in effects.split() for thing in ("stone", "paper")]
    table = CausalTable.from_counts(dict.fromkeys(zip(map(Event, causes.split()), ends, strict=True), 1))
    vectors = train_encoder(table, language, TrainingConfig(epochs=60, width=16, rank=8)).encode(table.events, language)
    assert (vectors[table.cause] @ vectors[table.effect].T).argmax(axis=1).tolist() == list(range(12))


def test_unseen_words_keep_their_meaning_and_unknown_ones_match_nothing(language):
    encoder = store.load(small_reranker()).encoder
    events = [Event("buy", object="car"), Event("purchase", object="vehicle"), Event("peel", object="onion")]
    car, vehicle, onion, unknown = encoder.encode([*events, Event("qzxvqj")], language)
    assert car @ vehicle > car @ onion + 0.2
    assert not unknown.any()
    np.testing.assert_allclose(encoder.encode(events * 50, language)[-3], car, atol=1e-6)


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"learning_rate": float("nan")}, {"seed": -1}])
def test_bad_settings_are_named(setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        TrainingConfig(**setting)
