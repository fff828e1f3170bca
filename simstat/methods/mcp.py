"""The minimax concave penalty (Zhang, 2010), whose slope at |w| is (λ − |w|/γ)₊."""

from typing import Annotated

from pydantic import Field

from simstat.methods.base.penalties import PenaltyKeys
from simstat.methods.base.sparse import ConcavePenalty
from simstat.schema.study import Real, define_setting
from simstat.schema.sweep import Sweep


class Mcp(ConcavePenalty):
    """The minimax concave penalty: it selects as the lasso does, and spares large weights."""

    title = "MCP"
    description = "the minimax concave penalty, whose slope falls from λ at 0 to nothing at γλ"
    linear_extent = 0.0
    formula = (
        r"P'(|w_j|) = \left(\lambda - |w_j| / \gamma\right)_+",
        "The slope of MCP's penalty on each coefficient. The fit is the stationary point of loss "
        "plus penalty that is reached by lowering λ from the empty fit.",
    )

    class Keys(PenaltyKeys):
        gamma: Sweep[Annotated[Real, Field(gt=1)]] = define_setting(
            3, "Weights beyond γλ are not shrunk. It is above 1, and a large γ gives the lasso."
        )
