"""What puts cuDNN behind the calls of PyTorch and Transformers."""
