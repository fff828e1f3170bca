"""Arguments are filled by name: from `factors`, a method's settings, `rng` and `data`."""


def generate(rng, n):
    return rng.normal(10, 2, n)


def truth():
    return 10


def z_interval(data):
    return {"estimate": data.mean(), "se": data.std(ddof=1) / len(data) ** 0.5}


def t_interval(data):
    return z_interval(data) | {"df": len(data) - 1}


def theory(method, measure, n):
    """Exact values, where you know them. The report checks the simulation against each."""
    coverage = 0.95 if method == "t_interval" else None
    return {"bias": 0, "variance": 4 / n, "coverage": coverage}.get(measure)
