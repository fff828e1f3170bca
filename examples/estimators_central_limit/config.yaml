# The mean of skewed or discrete data comes closer to a normal curve as the sample grows.
title: The central limit theorem
studies:
  central_limit:
    kind: estimators
    title: The sampling distribution of the mean
    replications: 50000
    distribution: [exponential, {name: bernoulli, p: 0.2}]
    m: [2, 10, 100]
    methods: [mean]
    report:
      - figure: central_limit
      - figure: {measure: empirical_se, x: m, scale: log}
