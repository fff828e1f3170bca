# Student's test can miss its nominal size when group sizes and variances both differ.
title: Student's t test against Welch's
labels:
  student: Student
  welch: Welch
  sd2: σ₂
studies:
  two_samples:
    kind: custom
    title: Size and power with unequal variances
    replications: 2000
    # A list of scenarios, each crossed with the factors below.
    scenarios:
      - {n1: 20, n2: 20}
      - {n1: 30, n2: 10}
    factors:
      sd2: [0.5, 1, 2]
      shift: [0, 0.5, 1, 1.5]   # at 0 the rejection rate is the size, elsewhere the power
    methods: [student, welch]
    reference: student
