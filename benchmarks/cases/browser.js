// The page's half of browser.py. A call takes typed arrays, and gives the model's first output as one.

const ARRAYS = { float32: Float32Array, int64: BigInt64Array };
const calls = new Map();
const outputs = new Map();

export async function adapterName() {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("the browser offers no WebGPU adapter");
  return `${adapter.info.vendor} ${adapter.info.architecture}`.trim();
}

function fetchInputs(folder, inputs) {
  return Promise.all(
    inputs.map(async ({ name, dtype }) => {
      const response = await fetch(`/${folder}/${name}.bin`);
      return new ARRAYS[dtype](await response.arrayBuffer());
    }),
  );
}

export async function loadExport(key, folder, inputs, options) {
  const arrays = await fetchInputs(folder, inputs);
  const run = await (await import(`/${folder}/model.js`)).load(options);
  calls.set(key, async () => (await run(...arrays))[0]);
}

export async function loadOnnx(key, folder, inputs, script, provider) {
  const arrays = await fetchInputs(folder, inputs);
  const ort = await import(`/${script}`);
  ort.env.webgpu.powerPreference = "high-performance";
  ort.env.wasm.numThreads = navigator.hardwareConcurrency;
  const session = await ort.InferenceSession.create(`/${folder}/model.onnx`, {
    executionProviders: [provider],
    graphOptimizationLevel: "all",
    // Otherwise the work on int64 indices goes to the CPU, which is a little slower.
    extra: { ep: { webgpuexecutionprovider: { enableInt64: "1" } } },
  });
  calls.set(key, async () => {
    const tensors = inputs.map((x, n) => [x.name, new ort.Tensor(x.dtype, arrays[n], x.shape)]);
    return (await session.run(Object.fromEntries(tensors)))[session.outputNames[0]].data;
  });
}

/** The seconds per call, over as many calls, one after another, as fill `seconds`. */
export async function sample(key, seconds) {
  const started = performance.now();
  for (let count = 1; ; count++) {
    outputs.set(key, await calls.get(key)());
    const elapsed = (performance.now() - started) / 1000;
    if (elapsed >= seconds) return elapsed / count;
  }
}

/** As text, since JSON has no NaN. */
export function lastOutput(key) {
  return Array.from(outputs.get(key), String);
}
