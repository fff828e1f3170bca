# A fixed prior is a penalty that falls as 1/n, so the MAP meets maximum likelihood as n grows.
title: A prior washes out
seed: 2027
studies:
  washes_out:
    kind: logistic
    title: Maximum likelihood against the MAP
    replications: 2000
    n: [30, 100, 300, 1000]
    p: 3
    prior: {name: gaussian, tau: 1}        # it only sets what `map` means
    reference: mle
    methods:
      mle: {}
      ridge: {lambda: map}
