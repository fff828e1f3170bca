"""Performance measures with their Monte Carlo errors, from mergeable accumulators."""
