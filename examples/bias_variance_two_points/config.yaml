# On two points a constant beats a line: the line has less bias, but far more variance.
title: The constant against the line
seed: 2027
studies:
  two_points:
    kind: bias_variance
    title: A sine curve, learned from two points
    replications: 10000
    function: sin(pi * x)
    design: random
    n: 2
    noise_sd: 0
    methods:
      polynomial: {degree: [0, 1]}
