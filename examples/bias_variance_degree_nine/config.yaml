# A polynomial of degree 9 passes through all ten noisy points, and a tiny penalty tames it.
title: The degree-9 polynomial, tamed by ridge
seed: 2027
studies:
  tamed:
    kind: bias_variance
    title: Ten points and ten coefficients
    replications: 2000
    function: sin(2 * pi * x)
    x_range: [0, 1]
    n: 10
    noise_sd: 0.3
    methods:
      ridge:
        basis: monomial          # x, x², ..., x⁹ as they are
        degree: 9
        lambda: {from: 1e-16, to: 1, num: 17, scale: log}
