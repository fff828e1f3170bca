# An exponential model estimates a survival curve more precisely than Kaplan–Meier, but only if it is true.
title: A survival curve, with and without a model
labels:
  kaplan_meier: Kaplan–Meier
  exponential: Exponential model
studies:
  survival:
    kind: custom
    title: The survival curve from censored times
    replications: 1000
    batch: true
    factors:
      n: 100
      shape: [1, 2]       # of the Weibull distribution; at 1 it is exponential
    estimand_axis: time   # the estimands' names are times
    methods: [kaplan_meier, exponential]
