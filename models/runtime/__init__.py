"""How kernels are compiled, cached and called. It is all that knows numba's insides."""
