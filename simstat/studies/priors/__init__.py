"""Ridge and lasso as MAP estimates under a Gaussian or Laplace prior."""
