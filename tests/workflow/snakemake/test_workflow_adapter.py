"""Checks each member of `SnakemakeAdapter` against a real Snakemake."""

import json

HOST_SNAKEFILE = """\
from simstat.workflow.snakemake.workflow_adapter import SnakemakeAdapter
from pathlib import Path
import json

def print_members(name, *members):
    adapter = SnakemakeAdapter(workflow)
    print(json.dumps({name: [str(getattr(adapter, member)) for member in members]}))

def print_dag_members(wildcards):
    adapter = SnakemakeAdapter(workflow)
    required = [adapter.is_required(Path(name)) for name in ("b", "sub/c", "unused")]
    print(json.dumps({"required": required}))
    print_members("late", "is_cluster", "slot_count", "status_check_interval")
    print(json.dumps({"forced": [adapter.is_forced("inner_work"), adapter.is_forced("all")]}))
    return []

print_members("top", "is_top_level", "is_module", "prefix", "is_main_process")
print_members("config", "config_files", "config_overrides", "config_arguments")

rule all:
    input: "b", print_dag_members
rule second:
    input: "sub/c"
    output: touch("b")
rule other:
    output: touch("unused")
module inner:
    snakefile: "inner.smk"
    prefix: "sub"
use rule * from inner as inner_*
"""
MODULE_SNAKEFILE = """\
from simstat.workflow.snakemake.workflow_adapter import SnakemakeAdapter
import json
adapter = SnakemakeAdapter(workflow)
members = [adapter.is_top_level, adapter.is_module, str(adapter.prefix)]
print(json.dumps({"inner": [*members, adapter.resolve_rule_name("work")]}))
rule work:
    output: touch("c")
"""


def test_adapter_reads_workflow_attributes(command, tmp_path):
    (tmp_path / "Snakefile").write_text(HOST_SNAKEFILE)
    (tmp_path / "inner.smk").write_text(MODULE_SNAKEFILE)
    (tmp_path / "my.yaml").write_text("a: 1")
    arguments = [
        "-n",
        "-c",
        "3",
        "-R",
        "inner_work",
        "--configfile",
        "my.yaml",
        "--config",
        "seed=2",
    ]
    lines = command("snakemake", *arguments, cwd=tmp_path).splitlines()
    reported = {
        k: v for line in lines if line.startswith('{"') for k, v in json.loads(line).items()
    }
    assert reported.pop("config") == [str([tmp_path / "my.yaml"]), "{'seed': 2}", "['seed=2']"]
    assert reported == {
        "top": ["True", "False", ".", "True"],
        "inner": [False, True, "sub", "inner_work"],
        "forced": [True, False],
        "required": [True, True, False],
        "late": ["False", "3", "10"],
    }
