"""Other people's checkpoints, as our parameters and tokenizers."""
