# Benjamini and Hochberg's procedure keeps the false discovery rate at π₀α, with more power than Holm's.
title: Multiple testing and the false discovery rate
labels:
  unadjusted: Unadjusted
  holm: Holm
  benjamini_hochberg: Benjamini–Hochberg
  pi0: π₀
studies:
  discoveries:
    kind: custom
    title: Testing 100 hypotheses at once
    replications: 2000
    batch: true
    factors:
      m: 100                       # hypotheses
      pi0: [0.2, 0.5, 0.7, 0.8]    # the share of them that are true
      effect: 3
    null_value: 0
    measures:
      fdr: {at_most: 0.05}
    methods: [unadjusted, holm, benjamini_hochberg]
