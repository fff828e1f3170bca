"""The elastic net minimises loss + λ [(1 − α)/2 ‖w‖² + α ‖w‖₁]."""

from simstat.methods.base.penalties import L1_RATIO_DESCRIPTION, PenalisedRegression, PenaltyKeys
from simstat.methods.base.tuning import Tuning
from simstat.schema.study import Proportion, define_setting
from simstat.schema.sweep import Sweep


class ElasticNet(PenalisedRegression):
    """A mix of the L2 and L1 penalties."""

    title = "the elastic net"
    description = "the elastic net, with the penalty λ [(1 − α)/2 ‖w‖² + α ‖w‖₁]"
    secondary_tunings = (Tuning("l1_ratio", "the L1 share α", increases_flexibility=False),)
    sort_order = 9

    class Keys(PenaltyKeys):
        l1_ratio: Sweep[Proportion] = define_setting(0.5, L1_RATIO_DESCRIPTION)

    @property
    def l1_ratio(self) -> float:
        return float(self.settings["l1_ratio"])
