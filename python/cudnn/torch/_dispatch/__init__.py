"""The operators, and the choice between cuDNN and the fallbacks."""
