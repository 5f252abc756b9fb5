"""Array operations that any model can use: products, attention, dropout and packing."""
