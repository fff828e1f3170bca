# The lasso beats best subset in heavy noise and loses in light noise. The relaxed lasso adapts.
title: Subset selection against the lasso
seed: 2027
studies:
  subset_or_lasso:
    kind: cross_validation
    title: Five true predictors among twenty
    replications: 200
    n: 100
    p: 20
    correlation: 0.35
    structure: ar1
    coefficients: [1, 1, 1, 1, 1]          # the other 15 are 0
    snr: [0.1, 0.25, 0.7, 2, 6]            # the variance of the signal over that of the noise
    methods:
      best_subset: {size: {from: 0, to: 15}}
      forward_stepwise: {size: {from: 0, to: 15}}
      lasso: {}
      relaxed_lasso: {gamma: [0, 0.5, 1], tune: [lambda, gamma]}
    report:
      - figure: {measure: relative_risk_min, x: snr, series: method}
      - figure: {measure: false_discovery_rate_min, x: snr, series: method}
      - figure: {name: pairs_gamma, where: {snr: [0.25, 6]}}
      - figure: choices_gamma
      - table: {name: risk, measures: [relative_risk_min], rows: [snr], columns: [method]}
