"""Finding and loading cuDNN and CUDA, handles and device profiles."""
