"""What a run directory or an export holds, and opening it."""
