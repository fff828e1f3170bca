# Wald's 95% interval for a proportion covers far less often than it promises, and Wilson's does not.
title: Wald against Wilson
studies:
  proportion:
    kind: estimators
    title: Three intervals for a proportion
    replications: 20000
    distribution: {name: bernoulli, p: {from: 0.02, to: 0.5, step: 0.02}}
    m: 30
    methods:
      mean: {interval: [wald, wilson, exact]} # exact is Clopper and Pearson's
