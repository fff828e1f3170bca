"""Other names that textbooks and libraries use for config keys, for hints on unknown keys."""

# The names of one concept, with the most likely config key first.
_SYNONYM_GROUPS = (
    ("n", "m", "size", "sample_size", "samplesize", "n_samples", "nobs", "n_obs", "observations"),
    ("noise_sd", "sd", "sigma", "σ", "std", "stdev", "noise_std", "noise_level", "error_sd"),
    ("mean", "mu", "μ"),
    ("p", "d", "dimension", "features", "n_features", "variables", "covariates"),
    ("replications", "reps", "nsim", "n_sim", "simulations", "runs", "trials", "repetitions"),
    ("lambda", "λ", "alpha", "penalty", "regularisation", "regularization"),
    ("level", "confidence", "conf_level", "confidence_level"),
    ("folds", "k", "cv", "nfolds", "n_folds", "n_splits"),
    ("k", "neighbours", "neighbors", "n_neighbors"),
    ("correlation", "rho", "ρ"),
    ("coefficients", "beta", "β", "weights"),
    ("function", "f", "true_function"),
    ("condition", "kappa", "κ", "condition_number"),
    ("distribution", "population", "family"),
    ("degree", "order"),
    ("iterations", "steps", "epochs", "max_iter"),
    ("methods", "estimators", "models", "solvers"),
    ("seed", "random_state", "random_seed"),
)


def list_key_candidates(key: str) -> list[str]:
    """Return `key` and its synonyms, with the most likely config key first."""
    groups = (group for group in _SYNONYM_GROUPS if key.casefold() in group)
    return list(dict.fromkeys([*(name for group in groups for name in group), key]))
