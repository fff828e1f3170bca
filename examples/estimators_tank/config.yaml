# The largest serial number, scaled up by 1 + 1/m, is unbiased and beats twice the mean.
title: The German tank problem
studies:
  tank:
    kind: estimators
    title: How many tanks are there?
    replications: 20000
    distribution: {name: uniform, low: 0, high: 250}
    m: [3, 5, 10, 20]
    methods:
      max: {}
      corrected: {formula: max * (1 + 1/m), target: max}
      doubled: {formula: 2 * mean, target: max}
    labels: {corrected: the corrected maximum, doubled: twice the mean}
