"""One call of attention, its checks and its route."""
