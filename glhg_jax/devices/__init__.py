"""The hardware at hand: the mesh, processes, precision, the heap and the compilation cache."""
