"""The other systems of the two papers, each written from its description. docs/baselines.md has our choices."""
