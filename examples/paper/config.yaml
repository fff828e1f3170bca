# A paper's simulation section, with no code: a greyscale figure one column wide, and a table for
# Word or LaTeX. They are written to reports/figures/divisors/ and reports/tables/.
title: A simulation study of three divisors for the variance
figure_formats: [svg, pdf]
table_formats: [docx, tex, md]
style: {greyscale: true, width: 85mm, font_size: 8}
labels:
  var_unbiased: Divisor m − 1
  var_mle: Divisor m
  var_min_mse: Divisor m + 1
  distribution: {distribution: Population, normal: Normal, exponential: Exponential}

studies:
  divisors:
    kind: estimators
    title: Simulation study
    aim: To weigh the bias of the usual estimators of a variance against their mean squared error.
    replications: 100000
    distribution: [normal, exponential]
    m: [5, 10, 20, 50]
    methods: [var_unbiased, var_mle, var_min_mse]
    report:
      - text: |
          We drew samples of size $m$ from two populations with variance $\sigma^2 = 1$, and divided
          $\sum_i (x_i - \bar x)^2$ by $m - 1$, $m$ or $m + 1$. In normal samples of five, the divisor
          $m + 1$ had a bias of {{ value("bias", distribution="normal", m=5, method="var_min_mse") }}.
          Yet its mean squared error was
          {{ value("mse", distribution="normal", m=5, method="var_min_mse") }}, against
          {{ value("mse", distribution="normal", m=5, method="var_unbiased") }} for the unbiased
          estimator.
      - figure: {name: mse, measure: mse, x: m, series: method, where: {distribution: normal},
                 title: Mean squared error in normal samples,
                 caption: The divisor matters less as $m$ grows.}
      - table:
          name: performance
          title: Bias and mean squared error of the three estimators
          measures: [bias, mse]
          rows: [distribution, m]
          columns: [method]
          digits: 3
          caption: The true variance is $\sigma^2 = 1$.
