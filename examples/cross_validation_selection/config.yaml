# The λ that predicts best lets false predictors in. BIC and the one-SE rule let in fewer.
title: Does the lasso select the right predictors?
seed: 2027
studies:
  selection:
    kind: cross_validation
    title: Three true predictors among thirty
    replications: 500
    n: 100
    p: 30
    correlation: 0.5
    structure: ar1
    coefficients: [3, 1.5, 0, 0, 2]        # the other 27 are 0
    noise_sd: 2
    criteria: [aic, bic]
    methods:
      lasso: {}
      pcr: {components: {from: 1, to: 30}} # it uses every predictor, through a few components
