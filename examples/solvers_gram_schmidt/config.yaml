# Gram–Schmidt loses orthogonality like κ², or like κ once modified, and Householder QR does not lose it.
title: Gram–Schmidt against Householder
studies:
  orthogonal:
    kind: solvers
    title: Three ways to factor X = QR
    replications: 100
    condition: {from: 1, to: 1e14, num: 15, scale: log}
    methods: [classical_gram_schmidt, modified_gram_schmidt, qr]
    labels: {qr: Householder QR}
