"""The report section of `kind: solvers`."""

from simstat.findings.section import Section
from simstat.studies.solvers.report.real_data import build_real_data_section
from simstat.studies.solvers.report.simulated_data import build_simulated_section
from simstat.study_results.model import StudyResults


def build_section(results: StudyResults) -> Section:
    """Build the section for a user's table or for simulated problems."""
    return (
        build_real_data_section if "data" in results.cells[0].settings else build_simulated_section
    )(results)
