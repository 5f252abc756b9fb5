"""Several runs or settings at once, with tables of their results."""
