# Copies files from results/ to the output directory. Without `update`, Snakemake would delete
# each output before its job runs, and so lose the previous report or a manual edit.


rule publish:
    """Publish the page, the documents and every table and figure atomically."""
    localrule: True
    input:
        stages=RULES.list_report_stage_paths(),
        job_spec=lambda wildcards: RULES.prepare_report_spec(),
    output:
        report(update(f"{RULES.output_directory}/index.html"), category="Report"),
        update(f"{RULES.output_directory}/provenance.json"),
        update(f"{RULES.output_directory}/timings.csv"),
        [update(path) for path in RULES.list_document_paths()],
    log:
        RULES.get_log_path("publish", ""),
    params:
        job=RULES.build_command,
    message:
        "Publishing the report"
    shell:
        "{params.job:q} {log:q}"


rule ready_to_publish:
    """If the page is also a target, single files wait for it, so a failed run changes none."""
    input:
        lambda wildcards: RULES.list_requested_page(),
    output:
        touch(RULES.get_stage_path("ready", "")),


for name in RULES.studies:

    rule:
        name:
            f"tables_of_{name}"
        localrule: True
        input:
            tables=RULES.get_stage_path("tables", name),
            job_spec=lambda wildcards, study=name: RULES.prepare_part_spec("tables", study),
            barrier=ancient(RULES.get_stage_path("ready", "")),
        output:
            [report(update(path), category=name) for path in RULES.list_table_paths(name)],
        log:
            RULES.get_log_path("publish", name),
        params:
            job=RULES.build_command,
        message:
            f"Publishing the tables of {name}"
        shell:
            "{params.job:q} {log:q}"


# The other file names depend on the results, so these rules run only for an explicit target.


rule further_table:
    localrule: True
    input:
        tables=RULES.get_stage_path("tables"),
        job_spec=lambda wildcards: RULES.prepare_part_spec("tables", wildcards.study),
        barrier=ancient(RULES.get_stage_path("ready", "")),
        overwrite_guard=lambda wildcards: RULES.guard_unmanaged_file("tables/{study}.{ending}".format(**wildcards)),
    output:
        update(f"{RULES.output_directory}/tables/{{study}}.{{ending}}"),
    log:
        RULES.get_log_path("publish-{ending}"),
    wildcard_constraints:
        study=RULES.study_pattern,
    params:
        job=RULES.build_command,
    message:
        "Publishing {output}"
    shell:
        "{params.job:q} {log:q} {output:q}"


rule figure:
    localrule: True
    input:
        figures=RULES.get_stage_path("figures"),
        job_spec=lambda wildcards: RULES.prepare_part_spec("figures", wildcards.study),
        barrier=ancient(RULES.get_stage_path("ready", "")),
        overwrite_guard=lambda wildcards: RULES.guard_unmanaged_file("figures/{study}/{file}".format(**wildcards)),
    output:
        update(f"{RULES.output_directory}/figures/{{study}}/{{file}}"),
    log:
        RULES.get_log_path("publish-figure-{file}"),
    wildcard_constraints:
        study=RULES.study_pattern,
    params:
        job=RULES.build_command,
    message:
        "Publishing {output}"
    shell:
        "{params.job:q} {log:q} {output:q}"


rule figure_folder:
    localrule: True
    input:
        figures=RULES.get_stage_path("figures"),
        job_spec=lambda wildcards: RULES.prepare_figure_directory_spec(wildcards.study),
        barrier=ancient(RULES.get_stage_path("ready", "")),
    output:
        update(directory(f"{RULES.output_directory}/figures/{{study}}")),
    log:
        RULES.get_log_path("publish-figures"),
    wildcard_constraints:
        study=RULES.study_pattern,
    params:
        job=RULES.build_command,
    message:
        "Publishing {output}"
    shell:
        "{params.job:q} {log:q} {output:q}"
