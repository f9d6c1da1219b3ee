"""dot_product_attention: its arguments, its gradient, its sharding, and the two ways to compute it."""
