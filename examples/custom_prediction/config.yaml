# A prediction model improves with the number of rows that it is trained on.
title: How much data a prediction model needs
labels:
  n: training rows
  least_squares: least squares
  shrunk: uniform shrinkage
  slope: mean calibration slope
  median_slope: median calibration slope
  well_calibrated: share of slopes from 0.9 to 1.1
studies:
  calibration:
    kind: custom
    title: Calibration on new data
    replications: 1000
    factors:
      n: [50, 100, 200, 400]
      p: 10
    methods: [least_squares, shrunk]
    reference: least_squares
    measures: # functions of study.py, over all the replications of a cell
      median_slope: {target: 1}
      well_calibrated: {better: higher}
