import base64

import numpy as np

import wgtensor as wt

_CALL = """async ([inputs, sizes]) => {
    const typed = inputs.map(([kind, x]) => new globalThis[kind](Uint8Array.fromBase64(x).buffer));
    const results = await run(...typed, sizes);
    return results.map((x) => [x.constructor.name, x.shape, new Uint8Array(x.buffer).toBase64()]);
}"""
_LOAD = """async ([version, tuning]) => {
    await globalThis.run?.destroy();
    const weights = `model.safetensors?${version}`;
    globalThis.run = await (await import(`./model.js?${version}`)).load({ weights, tuning });
}"""
_ARRAYS = {"int64": "BigInt64Array", "bool": "Uint8Array"}
TUNINGS = "hardware", "software"


def on_host(x):
    return x if isinstance(x, np.ndarray) else x.detach().cpu().numpy()


def exported(page, folder, function, *examples, tuning="hardware", **options):
    """Export and load the function as the page's `run`, and give a way to call that."""
    wt.export(function, examples, folder, **options)
    return loaded(page, folder, tuning)


def loaded(page, folder, tuning):
    page.evaluate(_LOAD, [str((folder / "model.js").stat().st_mtime_ns), tuning])

    def call(*inputs, **sizes):
        arrays = [on_host(x) for x in inputs]
        kinds = [_ARRAYS.get(x.dtype.name, f"{x.dtype.name.title()}Array") for x in arrays]
        given = [[kind, base64.b64encode(x.tobytes()).decode()] for kind, x in zip(kinds, arrays)]
        return [_array(*each) for each in page.evaluate(_CALL, [given, sizes])]

    return call


def _array(kind, shape, text):
    """A complex tensor has a further dim, for its parts."""
    flat = np.frombuffer(base64.b64decode(text), kind.lower().removeprefix("big")[: -len("array")])
    return flat.reshape(shape if flat.size == np.prod(shape) else [*shape, 2])


def assert_matches(found, expected):
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for array, wanted in zip(found, map(on_host, expected), strict=True):
        assert array.shape == wanted.shape
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(array, wanted, rtol=1e-5, atol=1e-5)
        else:
            np.testing.assert_array_equal(array, wanted)
