"""Default labels. User factors and methods are relabelled only by the config's `labels`."""

from simstat.schema.presentation import Labels

# A file without a method column has one method, named estimate.
LABELS: Labels = {"method": {"estimate": "the estimate"}}
