import numpy as np

import wgtensor as wt

_CALL = """async (inputs) => {
    const text = (x) => (Object.is(x, -0) ? "-0" : String(x));
    const typed = inputs.map(([kind, values]) =>
        globalThis[kind].from(values, kind === "BigInt64Array" ? BigInt : Number));
    return (await run(...typed)).map((array) => Array.from(array, text));
}"""
_ARRAYS = {"int64": "BigInt64Array", "bool": "Uint8Array"}


def on_host(x):
    return x if isinstance(x, np.ndarray) else x.detach().cpu().numpy()


def exported(page, folder, function, *examples, **options):
    """Export and load the function as the page's `run`, and give a way to call that."""
    wt.export(function, examples, folder, **options)
    page.evaluate("async () => { globalThis.run = await (await import('./model.js')).load() }")

    def call(*inputs):
        arrays = [on_host(x).ravel() for x in inputs]
        kinds = [_ARRAYS.get(x.dtype.name, f"{x.dtype.name.title()}Array") for x in arrays]
        return page.evaluate(
            _CALL, [[k, list(map(str, (x * 1).tolist()))] for k, x in zip(kinds, arrays)]
        )

    return call


def assert_matches(found, expected):
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for texts, wanted in zip(found, map(on_host, expected), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(np.array(texts, float), wanted.ravel(), rtol=1e-5, atol=1e-5)
        else:
            assert list(map(int, texts)) == wanted.ravel().tolist()
