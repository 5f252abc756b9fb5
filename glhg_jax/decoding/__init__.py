"""Beam search and sampling, over any model's stepper and one set of logit rules."""
