"""The JavaScript of the page: its own modules, and the chart library. All are inlined."""

import base64
import posixpath
import re
from importlib import metadata
from pathlib import Path

from simstat.cache import store
from simstat.core.compression import compress_text
from simstat.core.user_cache import ensure_user_cache

_SCRIPTS_DIRECTORY = Path(__file__).with_name("scripts")
_RELATIVE_IMPORT = re.compile(r'(?<= from ")\.[^"]*')


def build_import_map() -> dict[str, dict[str, str]]:
    """Return an import map with a `data:` URL for each module, as `simstat/<path>`."""
    names = (path.relative_to(_SCRIPTS_DIRECTORY) for path in _SCRIPTS_DIRECTORY.rglob("*.js"))
    return {"imports": dict(_encode_module(name) for name in sorted(names))}


def _encode_module(relative_path: Path) -> tuple[str, str]:
    """Return a module's specifier and URL. Imports are resolved, as the URL has no base."""
    specifier = f"simstat/{relative_path.as_posix()}"
    source = _RELATIVE_IMPORT.sub(
        lambda match: posixpath.normpath(f"{specifier}/../{match[0]}"),
        (_SCRIPTS_DIRECTORY / relative_path).read_text("utf-8"),
    )
    payload = base64.b64encode(f"{source}//# sourceURL={specifier}".encode()).decode()
    return specifier, f"data:text/javascript;base64,{payload}"


def load_chart_library() -> str:
    """Return a compressed module whose default export is `vegaEmbed`.

    Bundling takes seconds, so the result is kept in the user's cache for all projects.
    """
    import vl_convert

    return store.get_or_compute(
        ensure_user_cache() / f"vega-embed-{metadata.version('vl-convert-python')}",
        lambda: compress_text(vl_convert.javascript_bundle("export default vegaEmbed;")),
    )
