"""Every operation on the CPU, from its definition. Importing this needs NumPy and ml_dtypes.

`structure` reads a graph, `arrays` and `given` its inputs, and `evaluation` runs its nodes. Each family of operations
is one file of functions from a `Step` to its results. They compute on `Estimate`s, which also give `verify` its bounds.
"""
