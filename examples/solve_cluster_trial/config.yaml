# A search finds the number of clusters at which a trial reaches its power.
title: The sample size of a cluster-randomised trial
labels:
  clusters: clusters in each arm
  icc: ICC
  cluster_means: the test on cluster means
  individuals: the test that ignores clusters
studies:
  trial:
    kind: custom
    title: Clusters for 80% power
    replications: 4000 # with `solve`, the budget for each answer
    factors:
      icc: [0.01, 0.05]
      effect: [0, 0.3] # the scenarios without an effect show each test's size
      people: 20
    solve: {for: clusters, between: [3, 60], measure: rejection_rate, target: 0.8}
    methods: [cluster_means, individuals]
