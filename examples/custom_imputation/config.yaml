# Three methods share one multiple imputation, and only Rubin's rules allow for its uncertainty.
title: Multiple imputation of a missing outcome
labels:
  rubin: Rubin's rules
  within_only: within variance alone
  single: single imputation
  complete_cases: complete cases
  count: imputations
  missing: share missing
studies:
  imputation:
    kind: custom
    title: What an analysis of imputed data must allow for
    replications: 2000
    factors: {n: 100, missing: [0.1, 0.3, 0.5]}
    steps:
      imputed: {count: [5, 20]}   # runs once for each data set and count
    methods: [rubin, within_only, single, complete_cases]
    report:
      - figure: {measure: coverage, x: missing}
      - default
