# Replications that another program wrote get the same measures and Monte Carlo errors.
title: Replications from another program
labels:
  ancova: ANCOVA
  change: change from baseline
studies:
  baseline:
    kind: estimates
    title: Adjusting a trial for its baseline
    data: {file: results.csv}   # written by simulate.py
    columns: {estimate: b, se: se, method: method, replication: dataset}
    factors: [n]                # the columns that tell scenarios apart
    truth: 0.5                  # or the name of a column
    reference: unadjusted
