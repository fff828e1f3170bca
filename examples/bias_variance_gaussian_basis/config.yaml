# A larger penalty makes the fits agree with each other, and pulls them all away from the truth.
title: Ridge on a Gaussian basis
seed: 2027
studies:
  penalty:
    kind: bias_variance
    title: Bias and variance over λ
    replications: 2000
    function: sin(2 * pi * x)
    x_range: [0, 1]
    n: 25
    noise_sd: 0.3
    methods:
      ridge:
        basis: gaussian          # bumps at equally spaced centres
        centres: 24
        lambda: {from: 1e-3, to: 1, num: 13, scale: log}
