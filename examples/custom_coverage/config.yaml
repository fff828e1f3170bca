# On skewed data, intervals for a mean cover less often than they promise.
title: Intervals for a lognormal mean
labels:
  t_interval: Student's t
  cox: Cox
  sigma: σ
studies:
  lognormal_mean:
    kind: custom
    title: Coverage under skew
    code: study.py
    replications: 2000
    # Each function takes the factors that it names.
    factors: {n: [10, 30, 100], sigma: [0.5, 1]}
    methods:
      t_interval: {}
      cox: {}
      bootstrap: {draws: 199}   # a setting of this method alone; a list would sweep it
    reference: t_interval       # the others are compared with it, data set by data set
