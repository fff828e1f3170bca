# Gradient descent needs about κ² iterations, and conjugate gradients at most about κ.
title: Conjugate gradients against gradient descent
studies:
  iterative:
    kind: solvers
    title: Iterations against the condition number
    replications: 50
    n: 200
    p: 50
    condition: [2, 4, 8, 16, 32, 64, 128]
    methods:
      conjugate_gradient: {}
      gradient_descent: {max_iterations: 30000}
