"""torch.compile's backend "cudnn"."""
