# Each degree of freedom adds about the same variance, and soon removes little bias.
title: The smoothing spline
seed: 2027
studies:
  flexibility:
    kind: bias_variance
    title: Bias and variance over the degrees of freedom
    replications: 2000
    function: sin(12 * (x + 0.2)) / (x + 0.2)
    x_range: [0, 1]
    n: 100
    snr: 4                       # Var f(x)/σ², in place of noise_sd
    methods:
      smoothing_spline: {df: {from: 4, to: 30, step: 2}}
