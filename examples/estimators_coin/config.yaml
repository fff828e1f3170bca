# A prior lowers the error where it is about right, and raises it where it is wrong.
title: The coin, by maximum likelihood and with a prior
studies:
  coin:
    kind: estimators
    title: Ten tosses of a coin
    replications: 20000
    distribution: {name: bernoulli, p: {from: 0.05, to: 0.95, step: 0.1}}
    m: 10
    methods:
      mean: {} # the share of heads, which is the maximum-likelihood estimate
      map: {prior: {name: beta, a: 2, b: 2}}
      posterior_mean: {prior: {name: beta, a: 2, b: 2}}
