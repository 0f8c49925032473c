"""Turn play into datasets, with a wrapper or in bulk."""
