"""The methods of pygraph, by kind of operation."""
