import numba

from simstat.numerics.compiler import jit


def test_cache_directory_depends_on_processor_type(tmp_path, monkeypatch):
    def double_value(x):
        return 2 * x

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    cache_directories = set()
    for name, features in (("znver3", "+avx2"), ("skylake", "+avx2"), ("skylake", "-avx2")):
        monkeypatch.setattr(numba.config, "CPU_NAME", name)
        monkeypatch.setattr(numba.config, "CPU_FEATURES", features)
        monkeypatch.setattr(jit, "_get_processor_id", jit.cache(jit._get_processor_id.__wrapped__))
        cache_directories.add(jit.jit()(double_value).stats.cache_path)
    assert len(cache_directories) == 3 and all(
        directory.startswith(str(tmp_path)) for directory in cache_directories
    )
