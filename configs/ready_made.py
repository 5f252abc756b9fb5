"""The ready-made supporter: the `supporter` model, trained on our own model-written dialogues."""

from ml_collections import ConfigDict

from glhg_jax.base import shipped
from glhg_jax.config_flags import read_config


def get_config() -> ConfigDict:
    config = ConfigDict(read_config("supporter").nested(), type_safe=False)
    config.data.update(source=str(shipped.DIALOGUES), history_length=512)
    # So few dialogues teach no problem types.
    config.model.update(instruction="You are a caring listener.", problem_weight=0.0)
    config.train.update(batch_size=7, learning_rate=6e-4, warmup_steps=10, skip_personal=False, test=False)
    config.decode.update(samples=6, temperature=0.3, min_length=6, max_length=40, no_repeat_ngram=4)
    config.select.update(method="fresh", echo_penalty=1.0)
    return config
