"""config.yaml in, reports/index.html out: `snakemake --cores N [--configfile FILE] [TARGET ...]`.

Another workflow can import this one as a module, from `simstat.SNAKEFILE`. See docs/snakemake.md.
"""

import os
import sys

# In a checkout, the workflow and its jobs import the package beside this file.
SNAKEFILE_DIRECTORY = str(workflow.current_basedir)
if os.path.isdir(os.path.join(SNAKEFILE_DIRECTORY, "simstat")):
    sys.path.insert(0, SNAKEFILE_DIRECTORY)
    os.environ.update(
        PYTHONPATH=os.pathsep.join(filter(None, [SNAKEFILE_DIRECTORY, os.environ.get("PYTHONPATH")]))
    )

from simstat.workflow.snakemake.bootstrap import (
    create_rule_inputs,
    find_config_path,
    handle_end,
    handle_start,
    is_module,
    is_top_level,
)

CONFIG = find_config_path(workflow)

if not is_module(workflow) and CONFIG.parent.is_dir():

    workdir: CONFIG.parent


RULES = create_rule_inputs(workflow, CONFIG, __name__, config)

# As a module or an include, leave the default target and the hooks to the host workflow.
if is_top_level(workflow):

    rule all:
        default_target: True
        input:
            f"{RULES.output_directory}/index.html",
            [RULES.list_table_paths(study) for study in RULES.studies],

    onstart:
        handle_start(RULES)

    onsuccess:
        handle_end()

    onerror:
        handle_end()


include: "workflow/rules/publish.smk"
include: "workflow/rules/stages.smk"
