# A lecture handout, with no code: prose, formulas, and the figures and tables that its author chose.
title: How flexible should a fit be?
text: |
  We observe $y = \sin(\pi x) + \varepsilon$ at $n$ points, with noise of SD $\sigma = 0.3$, and fit a
  polynomial by least squares. Its expected error on a new point has three parts:

  $$\operatorname{E}(y - \hat f(x))^2 = \text{bias}^2 + \text{variance} + \sigma^2.$$

  A higher degree buys less bias with more variance. Which wins depends on how much data there is.
labels:
  n: Sample size
  degree: {1: Line, 3: Cubic, 9: Degree 9}

studies:
  curves:
    kind: bias_variance
    title: Learning curves
    replications: 2000
    function: sin(pi * x)
    x_range: [-1, 1]
    design: fixed
    noise_sd: 0.3
    n: [12, 20, 40, 80, 160, 320]
    methods:
      polynomial: {degree: [1, 3, 9]}
    finding: >-
      With 12 points the cubic's test error is {{ value("test_error", n=12, degree=3) }}, and degree 9
      has {{ value("test_error", n=12, degree=9) }}. More data cures variance, but never bias.
    report:
      - figure: {name: learning, measure: test_error, x: n, series: degree, scale: log,
                 title: Test error against sample size,
                 caption: 'No curve can go below the noise, $\sigma^2 = 0.09$.'}
      - text: |
          ## Where the error comes from

          The line cannot bend, so its bias² is still {{ value("bias_squared", n=320, degree=1) }} with
          320 points. Degree 9 has almost no bias. Its variance is about $10\,\sigma^2 / n$, one
          $\sigma^2 / n$ for each coefficient, and falls to {{ value("variance", n=320, degree=9) }}.
      - table: {name: parts, measures: [bias_squared, variance], rows: [n], columns: [degree],
                digits: 3, mcse: false, title: Bias² and variance}
      - figure: fits_polynomial
      - text: |
          ## Exercises

          1. From the table, estimate the sample size at which degree 9 catches up with the cubic.
          2. Set `noise_sd: 1` and run again. Predict first which way that sample size moves.
