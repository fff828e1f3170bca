"""Display labels of this kind's methods, settings and levels."""

from simstat.study_results.default_labels import SETTING_LABELS

LABELS = {
    **SETTING_LABELS,
    "condition": "Condition number κ",
    "matrix": {"hilbert": "Hilbert", "vandermonde": "Vandermonde"},
    "method": {
        "cholesky": "Cholesky",
        "classical_gram_schmidt": "classical Gram–Schmidt",
        "conjugate_gradient": "the conjugate gradient method",
        "gradient_descent": "gradient descent",
        "inverse": "the explicit inverse",
        "modified_gram_schmidt": "modified Gram–Schmidt",
        "pivoted_qr": "pivoted QR",
        "qr": "QR",
        "refined": "refined QR",
        "svd": "the SVD",
        "truncated_svd": "the truncated SVD",
    },
}
