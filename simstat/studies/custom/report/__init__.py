"""The report section: aims, data-generating mechanisms, estimands, methods and measures."""

from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.studies.custom.report.claims import iter_findings, iter_solve_findings
from simstat.studies.custom.report.notes import iter_notes
from simstat.studies.custom.report.setup import describe_setup, format_question
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results.model import StudyResults

_FORMULAS = {
    "bias": (
        r"\text{bias} = \frac{1}{R}\sum_r (\hat\theta_r - \theta)",
        "The mean error over R replications.",
    ),
    "empirical_se": (
        r"S^2 = \frac{1}{R-1}\sum_r (e_r - \bar e)^2",
        "The empirical SE is the standard deviation S of the errors e.",
    ),
    "mse": (r"\text{MSE} = \frac{1}{R}\sum_r (\hat\theta_r - \theta)^2", "The mean squared error."),
    "model_se_error": (
        r"100\,(M/S - 1),\quad M^2 = \frac{1}{R}\sum_r \text{se}_r^2",
        "The error, in percent, of the model SE M against the empirical SE.",
    ),
    "coverage": (
        r"\text{coverage} = \frac{1}{R}\sum_r 1(L_r \le \theta \le U_r)",
        "The share of intervals that hold the truth.",
    ),
    "fdr": (
        r"\text{FDR} = \frac{1}{R}\sum_r \frac{V_r}{\max(D_r, 1)}",
        "The false discovery rate. In replication r, V of the D rejected nulls are true.",
    ),
    "average_power": (
        r"\text{average power} = \frac{1}{R}\sum_r \frac{D_r - V_r}{m_1}",
        "The mean share of the m₁ false nulls that are rejected.",
    ),
    "fwer": (
        r"\text{FWER} = \frac{1}{R}\sum_r 1(V_r > 0)",
        "The familywise error rate: the share of replications that reject any true null.",
    ),
    "integrated_mse": (
        r"\text{IMSE} = \frac{1}{R}\sum_r \frac{1}{m}\sum_j (\hat\theta_{rj} - \theta_j)^2",
        "The integrated MSE: the mean squared error, averaged over the m estimands.",
    ),
    "simultaneous_coverage": (
        r"\frac{1}{R}\sum_r \prod_j 1(L_{rj} \le \theta_j \le U_{rj})",
        "The simultaneous coverage: the share of replications in which all intervals cover.",
    ),
}
_MCSE_FORMULA = Formula(
    r"\text{MCSE} = \operatorname{sd}(z) / \sqrt{R}",
    "z is a replication's influence on the measure, so no distribution is assumed.",
)


def build_section(results: StudyResults) -> Section:
    """Return the findings, formulas, set-up and notes of `results`."""
    view = ResultsView(results)
    findings = build_findings(
        results, iter_findings(view), view.main_measures, iter_solve_findings(view)
    )
    return Section(
        findings=findings,
        question=format_question(view),
        formulas=[
            *(Formula(*_FORMULAS[m]) for m in _FORMULAS if m in view.main_measures),
            _MCSE_FORMULA,
        ],
        setup=list(describe_setup(view)),
        notes=list(iter_notes(view)),
    )
