"""Search on the kernels: the strategies, and the choice among them."""
