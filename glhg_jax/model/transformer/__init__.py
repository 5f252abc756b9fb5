"""The encoder-decoder transformer, and its cached decoding step."""
