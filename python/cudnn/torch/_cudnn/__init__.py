"""The graphs and plans that run a call on cuDNN."""
