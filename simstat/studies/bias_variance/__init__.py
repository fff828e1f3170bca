"""Bias, variance and noise of a fitted function, as its capacity grows."""
