# Averaging over many neighbours biases an estimate long before it biases a decision.
title: Nearest neighbours under two losses
seed: 2027
studies:
  squared:
    kind: bias_variance
    title: Squared error
    replications: 500
    function: 4 * x1 + x2^2
    p: 5                         # x3 to x5 only add distance
    predictors: uniform
    n: 80
    noise_sd: 1
    methods: &neighbours
      knn: {k: [1, 3, 5, 9, 15, 25, 41, 61, 75]}
  zero_one:
    kind: bias_variance
    title: Zero-one loss
    replications: 500
    model: logistic              # `function` now gives the log-odds
    function: 4 * x1 + x2^2
    p: 5
    predictors: uniform
    n: 80
    methods: *neighbours
