# A polynomial fit grows ill-conditioned with its degree, and a small ridge penalty cures it.
title: Classic ill-conditioned matrices
studies:
  powers:
    kind: solvers
    title: Vandermonde and Hilbert matrices, with and without ridge
    replications: 100
    matrix: [vandermonde, hilbert]
    n: 30
    p: {from: 2, to: 20, step: 3}
    lambda: [0, 1e-3]
    methods: [inverse, cholesky, qr, svd]
