"""Display labels of this kind's methods, settings and levels."""

from simstat.methods.base.registry import get_method_titles
from simstat.study_results.default_labels import SETTING_LABELS

LABELS = {**SETTING_LABELS, "method": get_method_titles()}
