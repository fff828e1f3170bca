# Intervals for a proportion, with many replications computed in each call.
title: Intervals for a proportion
labels:
  wald: Wald
  wilson: Wilson
  jeffreys: Jeffreys
studies:
  proportion:
    kind: custom
    title: Wald, Wilson and Jeffreys intervals
    batch: true   # generate takes `size`, and every function works on that many replications
    replications: 20000
    factors:
      n: [10, 25, 50, 100]
      chance: {from: 0.05, to: 0.5, step: 0.05}
    methods: [wald, wilson, jeffreys]
