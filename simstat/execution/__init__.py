"""Job packing, and the running of cells, blocks and calls of user code."""
