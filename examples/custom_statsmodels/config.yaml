# Sandwich standard errors allow for noise whose variance is uneven.
# Needs statsmodels: pip install statsmodels
title: Sandwich standard errors
labels:
  covariance: {nonrobust: classical, HC0: HC0 sandwich, HC3: HC3 sandwich}
studies:
  sandwich:
    kind: custom
    title: Classical and sandwich errors under unequal variance
    replications: 1000
    factors: {n: [20, 100], spread: [0, 0.6]}
    methods:
      ols: {covariance: [nonrobust, HC0, HC3]}
    reference: {method: ols, covariance: nonrobust}
    timeout: 10   # seconds; a slower fit is a failure
