import os
import subprocess


def test_wheel_runs_starter_in_clean_environment(command, root, tmp_path):
    command("build", "--wheel", "--no-isolation", "--outdir", tmp_path, cwd=root)
    command("venv", "--without-pip", "env", cwd=tmp_path)
    (wheel,), scripts = tmp_path.glob("*.whl"), tmp_path / "env/bin"
    options = ("--python", scripts / "python", "--constraint", root / "constraints.txt")
    command("uv", "pip", "install", *options, wheel, cwd=tmp_path)
    (directory := tmp_path / "mes études {1}").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    for arguments in (["init"], ["run", "--strict"]):
        process = subprocess.run(
            [scripts / "simstat", *arguments],
            cwd=directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
    assert "0 disagree" in process.stdout
    assert "t_interval" in (directory / "reports/index.html").read_text(encoding="utf-8")
    assert (directory / "reports/replications/intervals.parquet").is_file()
