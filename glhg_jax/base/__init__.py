"""Errors, files, the hub, tables and registries. Nothing here knows JAX or dialogues."""
