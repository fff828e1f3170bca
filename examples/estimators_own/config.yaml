# Any Python function of a sample can be studied beside the built-in estimators.
title: Estimators of your own
labels:
  trimmed: trimmed mean
studies:
  trimming:
    kind: estimators
    aim: A trimmed mean costs little on nearly normal data, and gains much on heavy tails.
    replications: 4000
    distribution: {name: t, df: [5, 10, 30]}  # any distribution of scipy.stats
    m: 20
    methods:
      mean: {}
      median: {}
      trimmed: {code: mine.py, target: mean, trim: [0.1, 0.2]}
    reference: mean
  jackknife:
    kind: estimators
    aim: The jackknife takes most of the bias out of any smooth function of the sample.
    replications: 2000
    distribution: {name: gamma, a: 4}
    m: [5, 10, 20]
    methods:
      variation: {code: mine.py, target: 0.5, correction: [none, jackknife]}  # SD/mean is 1/√4
