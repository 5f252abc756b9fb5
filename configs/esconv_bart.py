"""The paper's recipe on BART."""

from ml_collections import ConfigDict

from glhg_jax.config_flags import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.backbone = "facebook/bart-base"
    # Equation 11 sums a reply's loss over its 20 or so tokens, where we average it. At 0.5, BART's replies suffer.
    config.model.problem_weight = 0.025
    return config
