# The stages from simulation to the page, all in results/. A job spec is a pickled job, whose
# mtime is new when the job is stale: see simstat/workflow/snakemake/rule_inputs.py.


rule simulate:
    """Run one task batch of a study. Results go to the cache, and the output is a marker."""
    input:
        job_spec=RULES.prepare_batch_spec,
    output:
        touch(RULES.get_stage_path("shares/{share}")),
    log:
        RULES.get_log_path("simulate-{share}"),
    wildcard_constraints:
        study=RULES.study_pattern,
    resources:
        mem_mb=lambda wildcards, input, attempt: RULES.estimate_memory_mb(input.job_spec, attempt),
        runtime=lambda wildcards, input, attempt: RULES.estimate_runtime_minutes(input.job_spec, attempt),
    params:
        job=RULES.build_command,
    message:
        "Simulating {wildcards.study}"
    shell:
        "{params.job:q} {log:q}"


rule results:
    """Compute a study's measures and verdicts, and export its replications if it has any."""
    input:
        batches=lambda wildcards: RULES.list_batch_outputs(wildcards.study),
        job_spec=lambda wildcards: RULES.prepare_stage_spec("results", wildcards.study),
    output:
        directory(RULES.get_stage_path("results")),
    log:
        RULES.get_log_path("results"),
    wildcard_constraints:
        study=RULES.study_pattern,
    resources:
        mem_mb=lambda wildcards, input, attempt: RULES.estimate_memory_mb(input.job_spec, attempt),
        runtime=lambda wildcards, input, attempt: RULES.estimate_runtime_minutes(input.job_spec, attempt),
    params:
        job=RULES.build_command,
    message:
        "Summarising {wildcards.study}"
    shell:
        "{params.job:q} {log:q}"


rule tables:
    localrule: True
    input:
        results=RULES.get_stage_path("results"),
        job_spec=lambda wildcards: RULES.prepare_stage_spec("tables", wildcards.study),
    output:
        directory(RULES.get_stage_path("tables")),
    log:
        RULES.get_log_path("tables"),
    wildcard_constraints:
        study=RULES.study_pattern,
    params:
        job=RULES.build_command,
    message:
        "Writing the tables of {wildcards.study}"
    shell:
        "{params.job:q} {log:q}"


rule figures:
    localrule: True
    input:
        results=RULES.get_stage_path("results"),
        job_spec=lambda wildcards: RULES.prepare_stage_spec("figures", wildcards.study),
    output:
        report(
            directory(RULES.get_stage_path("figures")),
            patterns=["public/figures/{folder}/{figure}"],
            category="{study}",
        ),
    log:
        RULES.get_log_path("figures"),
    wildcard_constraints:
        study=RULES.study_pattern,
    params:
        job=RULES.build_command,
    message:
        "Drawing the figures of {wildcards.study}"
    shell:
        "{params.job:q} {log:q}"


rule page:
    localrule: True
    input:
        studies=RULES.list_stage_paths("tables", "figures"),
        job_spec=lambda wildcards: RULES.prepare_stage_spec("page"),
    output:
        directory(RULES.get_stage_path("page", "")),
    log:
        RULES.get_log_path("page", ""),
    params:
        job=RULES.build_command,
    message:
        "Rendering the page"
    shell:
        "{params.job:q} {log:q}"


rule document:
    """Write the Markdown, Word and LaTeX documents that `report_formats` requests."""
    localrule: True
    input:
        studies=RULES.list_stage_paths("tables", "figures"),
        job_spec=lambda wildcards: RULES.prepare_stage_spec("document"),
    output:
        directory(RULES.get_stage_path("document", "")),
    log:
        RULES.get_log_path("document", ""),
    params:
        job=RULES.build_command,
    message:
        "Writing the documents"
    shell:
        "{params.job:q} {log:q}"
