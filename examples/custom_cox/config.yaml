# A method written in R meets one written in Python, on the same survival data.
# Needs Rscript on the PATH. The survival package comes with R.
title: A Cox model in R against an exponential model in Python
labels:
  cox: Cox
studies:
  hazard_ratio:
    kind: custom
    title: What a wrong baseline hazard costs
    replications: 500
    factors:
      n: 200
      shape: [1, 1.5, 2]   # of the Weibull baseline; at 1 the exponential model is right
    methods:
      cox: {code: fits.R}
      exponential: {}
    reference: cox
