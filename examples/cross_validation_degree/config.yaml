# The classic experiment: choose a polynomial's degree, by cross-validation and by its rivals.
# The tree needs scikit-learn: the `sklearn` extra.
title: Choosing a degree
seed: 2027
labels:
  max_depth: depth
studies:
  choose_degree:
    kind: cross_validation
    title: Five rules choose the flexibility of a curve
    replications: 200
    function: sin(2 * pi * x)
    x_range: [0, 1]
    n: 60
    noise_sd: 0.1 + 0.5 * abs(x)           # the noise grows from left to right
    folds: 5
    criteria: [aic, bic, gcv, holdout]     # each gets its choice, its test error and its regret
    methods:
      polynomial: {degree: {from: 0, to: 9}}
      ridge: {degree: 9, lambda: auto}
      tree:
        model: sklearn.tree.DecisionTreeRegressor
        max_depth: [1, 2, 3, 4, 8]         # from the simplest to the most flexible
        tune: max_depth
