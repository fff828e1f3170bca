# Under a Gaussian prior nothing beats ridge at its implied λ, which is the posterior mean.
# The last method needs scikit-learn: the `sklearn` extra.
title: Other ways to shrink
seed: 2027
labels:
  learnt: Bayesian ridge
studies:
  shrinkage:
    kind: priors
    title: Ridge against early stopping, principal components and a fit that learns its prior
    replications: 500
    n: 30
    p: 20
    correlation: 0.5
    reference: ridge
    methods:
      ridge: {lambda: map}
      gradient_descent: {iterations: [3, 10, 30, 100, 300]}
      pcr: {components: [1, 5, 10, 15, 20]}
      learnt: {model: sklearn.linear_model.BayesianRidge, fit_intercept: false}
