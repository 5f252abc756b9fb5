"""A trained model, run in batches."""
