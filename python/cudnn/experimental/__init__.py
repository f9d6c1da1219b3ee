"""Functions on torch tensors that each run a graph or two. `cudnn.experimental.ops` has them, and needs torch."""
