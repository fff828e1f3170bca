# A smoother's variance follows the noise's variance along x, and not the noise's shape.
title: Noise that is uneven or heavy-tailed
seed: 2027
studies:
  uneven:
    kind: bias_variance
    title: Noise that grows with x
    replications: 2000
    function: sin(2 * pi * x)
    x_range: [0, 1]
    n: 40
    noise_sd: 0.05 + 0.6 * x^2
    methods:
      polynomial: {degree: {from: 1, to: 8}}
      knn: {k: [1, 2, 3, 5, 9]}
  heavy:
    kind: bias_variance
    title: Heavy tails at the same SD
    replications: 2000
    n: 40
    # With 3 degrees of freedom a squared error has a mean but no variance, so it is unstable.
    noise: [normal, {name: student_t, df: [10, 3]}]
    methods:
      polynomial: {degree: [1, 3, 5, 9]}
