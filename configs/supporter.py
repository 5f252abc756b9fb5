"""GLHG on SmolLM2 with a low-rank adapter and strategies, trained on ESConv."""

from ml_collections import ConfigDict

from glhg_jax.config_flags import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.update(history_length=1024, reply_length=48)
    config.model.update(backbone="HuggingFaceTB/SmolLM2-360M-Instruct", adapter_rank=8, predict_strategy=True)
    config.model.update(reply_weight=1.0, problem_weight=0.05)
    config.train.update(epochs=1, batch_size=14, learning_rate=5e-4, new_parameter_scale=2.0, warmup_steps=20)
    config.train.update(skip_personal=True, checkpoint_every=50)
    return config
