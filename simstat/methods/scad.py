"""The smoothly clipped absolute deviation (Fan and Li, 2001).

The slope of its penalty at |w| is min(λ, (γλ − |w|)₊/(γ − 1)).
"""

from typing import Annotated

from pydantic import Field

from simstat.methods.base.penalties import PenaltyKeys
from simstat.methods.base.sparse import ConcavePenalty
from simstat.schema.study import Real, define_setting
from simstat.schema.sweep import Sweep


class Scad(ConcavePenalty):
    """The SCAD penalty: the lasso's for small weights, and constant for large ones."""

    title = "SCAD"
    description = "the SCAD penalty, whose slope is λ up to |w| = λ, and falls to nothing at γλ"
    linear_extent = 1.0
    formula = (
        r"P'(|w_j|) = \min\left(\lambda, \frac{(\gamma\lambda - |w_j|)_+}{\gamma - 1}\right)",
        "The slope of SCAD's penalty on each coefficient. The fit is the stationary point of loss "
        "plus penalty that is reached by lowering λ from the empty fit.",
    )

    class Keys(PenaltyKeys):
        gamma: Sweep[Annotated[Real, Field(gt=2)]] = define_setting(
            3.7, "Weights beyond γλ are not shrunk. It is above 2, and a large γ gives the lasso."
        )
