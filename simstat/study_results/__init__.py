"""A finished study's results, with row selection and variance decomposition."""
