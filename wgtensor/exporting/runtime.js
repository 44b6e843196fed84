// Runs a function that wgtensor exported. model.js is this file with the plan at its end filled in.

/**
 * @typedef {Float64Array | Float32Array | BigInt64Array | Int32Array | Int16Array | Int8Array
 *   | Uint16Array | Uint8Array} TypedArray
 * @typedef {keyof typeof ARRAYS} DType
 *
 * @typedef {object} Slot A tensor, in row-major order from the start of a buffer.
 * @property {number} buffer
 * @property {DType} dtype
 * @property {number[]} shape
 * @property {number} length That of its typed array.
 *
 * @typedef {Slot & {name: string, next?: number}} Weight `next` holds its value after a call.
 *
 * @typedef {object} Dispatch
 * @property {number} shader
 * @property {[buffer: number, offset: number, size: number][]} bindings
 * @property {number[]} words Its parameters.
 * @property {number} groups
 *
 * @typedef {object} Plan
 * @property {Slot[]} inputs
 * @property {Slot[]} outputs
 * @property {Weight[]} weights
 * @property {number[]} buffers Their sizes in bytes.
 * @property {string[]} errors The messages of the checks.
 * @property {Dispatch[][]} setup The submits that run once.
 * @property {Dispatch[][]} steps The submits of each call.
 * @property {{writable: boolean[], code: string}[]} shaders
 * @property {string} mark The weights' file has the same one.
 */

// Halves travel as their bits, and a complex number as its real part and then its imaginary part.
const ARRAYS = {
  complex128: Float64Array,
  complex64: Float32Array,
  float64: Float64Array,
  float32: Float32Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int16: Int16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

// The first buffer is where kernels note a failed check.
const FAULT_RECORD = 0;
const SLOT_WORDS = 4; // For each check: whether it failed, its site, its limit and the value.
const UNIFORM_ALIGNMENT = 256;

/** @type {(size: number, multiple: number) => number} */
const roundUp = (size, multiple) => Math.ceil(size / multiple) * multiple;

/** @type {(slot: Slot) => number} */
const bytesOf = (slot) => roundUp(slot.length * ARRAYS[slot.dtype].BYTES_PER_ELEMENT, 4);

/**
 * Compile the model and upload its weights.
 * @param {{device?: GPUDevice, weights?: string | URL | ArrayBuffer | Uint8Array}} [options]
 */
export async function load(options = {}) {
  const device = options.device ?? (await newDevice());
  const model = new Model(device, !options.device);
  try {
    await model.prepare(options.weights ?? undefined);
  } catch (error) {
    model.destroy();
    throw error;
  }
  /** @type {(slot: Slot) => {dtype: DType, shape: number[]}} */
  const describe = ({ dtype, shape }) => ({ dtype, shape: [...shape] });
  /** @type {(...inputs: unknown[]) => Promise<TypedArray[]>} */
  const run = async (...inputs) => (await model.call(inputs, false)).arrays;
  return Object.assign(run, {
    /** @type {(...inputs: unknown[]) => Promise<GPUBuffer[]>} */
    toBuffers: async (...inputs) => (await model.call(inputs, true)).buffers,
    state: () => model.inTurn(() => model.state()),
    destroy: () => model.inTurn(async () => model.destroy()).catch(() => {}),
    device,
    inputs: PLAN.inputs.map(describe),
    outputs: PLAN.outputs.map(describe),
  });
}

async function newDevice() {
  if (!globalThis.navigator?.gpu) {
    throw new Error(
      "WebGPU is not available here. It needs a recent browser, and a page on https or localhost.",
    );
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU is not available here: the browser offers no adapter.");
  return adapter.requestDevice();
}

class Model {
  /**
   * @param {GPUDevice} device
   * @param {boolean} ownsDevice
   */
  constructor(device, ownsDevice) {
    this.device = device;
    this.ownsDevice = ownsDevice;
    /** @type {GPUBuffer[]} */
    this.buffers = [];
    /** @type {Program | undefined} */
    this.program = undefined;
    /** @type {Promise<unknown>} */
    this.lastTurn = Promise.resolve();
    /** @type {string | undefined} Why it can never run again. */
    this.failure = undefined;
    device.lost.then((info) => {
      this.failure ??= `the device was lost (${info.message}); load the model again`;
    });
  }

  /** @param {string | URL | ArrayBuffer | Uint8Array} [source] */
  async prepare(source) {
    const [contents, pipelines] = await Promise.all([
      source === undefined ? weightsBeside() : bytesFrom(source).then(weightsIn),
      Promise.all(PLAN.shaders.map((shader) => compile(this.device, shader))),
    ]);
    await this.checked(() => {
      for (const size of PLAN.buffers) this.buffers.push(this.newStorage(size));
      PLAN.weights.forEach((weight, n) => {
        this.write(this.buffers[weight.buffer], contents[n]);
      });
      const setup = new Program(this, pipelines, PLAN.setup);
      setup.submit();
      setup.uniforms.destroy();
      this.program = new Program(this, pipelines, PLAN.steps);
    });
  }

  /** @param {number} size */
  newStorage(size) {
    const { STORAGE, COPY_SRC, COPY_DST, VERTEX } = GPUBufferUsage;
    return this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST | VERTEX });
  }

  /**
   * @param {GPUBuffer} buffer
   * @param {Uint8Array} bytes
   */
  write(buffer, bytes) {
    let words = bytes;
    if (bytes.length % 4) {
      words = new Uint8Array(roundUp(bytes.length, 4));
      words.set(bytes);
    }
    this.device.queue.writeBuffer(buffer, 0, words.buffer, words.byteOffset, words.length);
  }

  /** @param {[source: GPUBuffer, target: GPUBuffer, size: number, offset?: number][]} copies */
  copy(copies) {
    const encoder = this.device.createCommandEncoder();
    for (const [source, target, size, offset] of copies) {
      if (size) encoder.copyBufferToBuffer(source, 0, target, offset ?? 0, size);
    }
    this.device.queue.submit([encoder.finish()]);
  }

  /**
   * WebGPU skips a bad command and only logs it, which would leave stale results.
   * @template T
   * @param {() => T} work
   * @returns {Promise<T>}
   */
  async checked(work) {
    /** @type {GPUErrorFilter[]} */
    const kinds = ["validation", "out-of-memory", "internal"];
    for (const kind of kinds) this.device.pushErrorScope(kind);
    let result;
    let errors;
    try {
      result = work();
    } finally {
      errors = Promise.all(kinds.map(() => this.device.popErrorScope()));
    }
    const error = (await errors).find(Boolean);
    if (error) throw new Error(`WebGPU refused the model's work: ${error.message}`);
    return result;
  }

  /**
   * Calls share the buffers, so each waits for the one before it.
   * @template T
   * @param {() => Promise<T>} work
   */
  inTurn(work) {
    const turn = this.lastTurn.then(() => {
      if (this.failure) throw new Error(this.failure);
      return work();
    });
    this.lastTurn = turn.catch(() => {});
    return turn;
  }

  /**
   * @param {unknown[]} inputs
   * @param {boolean} staysOnDevice
   */
  async call(inputs, staysOnDevice) {
    if (inputs.length !== PLAN.inputs.length) {
      throw new TypeError(`the model takes ${PLAN.inputs.length} inputs, not ${inputs.length}`);
    }
    if (this.failure) throw new Error(this.failure);
    // The inputs are taken now, since the caller may reuse them before this call has its turn.
    const contents = PLAN.inputs.map((slot, n) => checkedInput(inputs[n], slot, `input ${n}`));
    const staged = PLAN.inputs.map((slot) => this.newStorage(bytesOf(slot)));
    const staging = this.checked(() => {
      contents.forEach((content, n) => {
        if (content instanceof Uint8Array) this.write(staged[n], content);
        else this.copy([[content, staged[n], staged[n].size]]);
      });
    });
    staging.catch(() => {}); // It is reported in its turn.
    try {
      return await this.inTurn(() => staging.then(() => this.step(staged, staysOnDevice)));
    } finally {
      for (const buffer of staged) buffer.destroy();
    }
  }

  /**
   * @param {GPUBuffer[]} staged
   * @param {boolean} staysOnDevice
   */
  async step(staged, staysOnDevice) {
    const { buffers } = this;
    await this.checked(() => {
      this.write(buffers[FAULT_RECORD], new Uint8Array(PLAN.buffers[FAULT_RECORD]));
      this.copy(PLAN.inputs.map((slot, n) => [staged[n], buffers[slot.buffer], bytesOf(slot)]));
      this.program?.submit();
    });
    const arrays = await this.read(staysOnDevice ? [] : PLAN.outputs, true);
    // Only a call whose checks have passed changes the state.
    const results = await this.checked(() => {
      const outputs = staysOnDevice ? PLAN.outputs : [];
      const made = outputs.map((slot) => this.newStorage(bytesOf(slot)));
      this.copy(outputs.map((slot, n) => [buffers[slot.buffer], made[n], made[n].size]));
      this.copy(
        PLAN.weights.flatMap((x) =>
          x.next === undefined ? [] : [[buffers[x.next], buffers[x.buffer], bytesOf(x)]],
        ),
      );
      return made;
    });
    return { arrays, buffers: results };
  }

  /**
   * @param {Slot[]} slots
   * @param {boolean} reportsStatus
   */
  async read(slots, reportsStatus) {
    const length = PLAN.buffers[FAULT_RECORD] / 4;
    /** @type {Slot} */
    const status = { buffer: FAULT_RECORD, dtype: "int32", shape: [length], length };
    const all = [status, ...slots];
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const copies = all.map((slot) => this.device.createBuffer({ size: bytesOf(slot), usage }));
    try {
      await this.checked(() => {
        this.copy(all.map((slot, n) => [this.buffers[slot.buffer], copies[n], copies[n].size]));
      });
      await Promise.all(copies.map((buffer) => buffer.mapAsync(GPUMapMode.READ)));
      const [record, ...arrays] = all.map((slot, n) => {
        return new ARRAYS[slot.dtype](copies[n].getMappedRange(), 0, slot.length).slice();
      });
      if (reportsStatus) this.report(Array.from(record, Number));
      return arrays;
    } finally {
      for (const buffer of copies) buffer.destroy();
    }
  }

  /** @param {number[]} record */
  report(record) {
    const first = record.findIndex((word, n) => word && n % SLOT_WORDS === 0);
    if (first >= 0) {
      const [site, limit, value] = record.slice(first + 1);
      const message = PLAN.errors[site].replaceAll("{value}", `${value}`);
      throw new RangeError(message.replaceAll("{limit}", `${limit}`));
    }
  }

  async state() {
    const written = PLAN.weights.filter((weight) => weight.next !== undefined);
    const arrays = await this.read(written, false);
    return new Map(written.map((weight, n) => [weight.name, arrays[n]]));
  }

  destroy() {
    this.failure = "the model has been destroyed";
    for (const buffer of this.buffers) buffer.destroy();
    this.program?.uniforms.destroy();
    if (this.ownsDevice) this.device.destroy();
  }
}

/** Dispatches with their bind groups, and one buffer for all their parameters. */
class Program {
  /**
   * @param {Model} model
   * @param {GPUComputePipeline[]} pipelines
   * @param {Dispatch[][]} batches
   */
  constructor({ device, buffers }, pipelines, batches) {
    /** @type {(dispatch: Dispatch) => number} */
    const room = (dispatch) => roundUp(4 * dispatch.words.length, UNIFORM_ALIGNMENT);
    const size = batches.flat().reduce((total, dispatch) => total + room(dispatch), 0);
    const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
    this.device = device;
    this.uniforms = device.createBuffer({ size, usage });
    const words = new Uint32Array(size / 4);
    let offset = 0;
    this.batches = batches.map((batch) =>
      batch.map((dispatch) => {
        const pipeline = pipelines[dispatch.shader];
        const storage = dispatch.bindings.map(([n, offset, size]) => {
          return { buffer: buffers[n], offset, size };
        });
        const parameters = [{ buffer: this.uniforms, offset, size: room(dispatch) }];
        const bindGroups = [storage, parameters].map((resources, group) =>
          device.createBindGroup({
            layout: pipeline.getBindGroupLayout(group),
            entries: resources.map((resource, binding) => ({ binding, resource })),
          }),
        );
        words.set(dispatch.words, offset / 4);
        offset += room(dispatch);
        return { pipeline, bindGroups, groups: dispatch.groups };
      }),
    );
    device.queue.writeBuffer(this.uniforms, 0, words);
  }

  submit() {
    for (const batch of this.batches) {
      const encoder = this.device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const { pipeline, bindGroups, groups } of batch) {
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, bindGroups[0]);
        pass.setBindGroup(1, bindGroups[1]);
        pass.dispatchWorkgroups(groups);
      }
      pass.end();
      this.device.queue.submit([encoder.finish()]);
    }
  }
}

/**
 * @param {GPUDevice} device
 * @param {Plan["shaders"][number]} shader
 */
function compile(device, { writable, code }) {
  /** @type {GPUBufferBindingType[][]} */
  const groups = [
    writable.map((writes) => (writes ? "storage" : "read-only-storage")),
    ["uniform"],
  ];
  const visibility = GPUShaderStage.COMPUTE;
  const bindGroupLayouts = groups.map((types) =>
    device.createBindGroupLayout({
      entries: types.map((type, binding) => ({ binding, visibility, buffer: { type } })),
    }),
  );
  return device.createComputePipelineAsync({
    layout: device.createPipelineLayout({ bindGroupLayouts }),
    compute: { module: device.createShaderModule({ code }), entryPoint: "main" },
  });
}

/**
 * @param {unknown} given
 * @param {Slot} slot
 * @param {string} label
 * @returns {Uint8Array | GPUBuffer}
 */
function checkedInput(given, slot, label) {
  const parts = slot.dtype.startsWith("complex") ? ", and each number has two parts" : "";
  const shape = `its shape is [${slot.shape.join(", ")}]${parts}`;
  if (given instanceof GPUBuffer) {
    if (!(given.usage & GPUBufferUsage.COPY_SRC)) {
      throw new TypeError(`${label} is a buffer without the usage COPY_SRC`);
    }
    if (given.size !== bytesOf(slot)) {
      throw new RangeError(`${label} needs ${bytesOf(slot)} bytes, not ${given.size}: ${shape}`);
    }
    return given;
  }
  const kind = ARRAYS[slot.dtype];
  const isNarrow = slot.dtype === "int64" && given instanceof Int32Array;
  let array = isNarrow ? BigInt64Array.from(given, BigInt) : given;
  if (!(array instanceof kind)) {
    const found = Object.prototype.toString.call(given).slice("[object ".length, -1);
    throw new TypeError(`${label} must be of type ${kind.name} or GPUBuffer, not ${found}`);
  }
  if (array.length !== slot.length) {
    throw new RangeError(`${label} needs ${slot.length} elements, not ${array.length}: ${shape}`);
  }
  if (slot.dtype === "bool") array = Uint8Array.from(/** @type {Uint8Array} */ (array), Math.sign);
  const { buffer, byteOffset, byteLength } = /** @type {TypedArray} */ (array);
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** An export that was killed among its last steps has left the weights under a spare name. */
function weightsBeside() {
  /** @type {(name: string) => Promise<Uint8Array[]>} */
  const read = (name) => bytesFrom(new URL(name, import.meta.url)).then(weightsIn);
  return read("model.safetensors").catch((error) =>
    read(`model.${PLAN.mark}.incoming`).catch(() => Promise.reject(error)),
  );
}

/** @param {string | URL | ArrayBuffer | Uint8Array} address Or else the bytes themselves. */
async function bytesFrom(address) {
  if (address instanceof ArrayBuffer) return address;
  if (address instanceof Uint8Array) return new Uint8Array(address).buffer;
  const response = await fetch(address).catch((error) => {
    throw new Error(`cannot fetch the weights from ${address}: ${error.message}`);
  });
  if (!response.ok) throw new Error(`cannot fetch the weights from ${address}: ${response.status}`);
  return response.arrayBuffer();
}

/**
 * The bytes of each weight. A safetensors file is a length, a header in JSON, and the data.
 * @param {ArrayBuffer} file
 */
function weightsIn(file) {
  try {
    const start = 8 + Number(new DataView(file).getBigUint64(0, true));
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(file, 8, start - 8)));
    if (header.__metadata__?.mark !== PLAN.mark) throw new Error("they are of another model");
    return PLAN.weights.map(({ name }) => {
      const [first, last] = header[name].data_offsets;
      return new Uint8Array(file, start + first, last - first);
    });
  } catch (error) {
    throw new Error(`the weights are damaged, or do not fit model.js (${error})`);
  }
}

const PLAN = /** @type {Plan} */ (/** @type {unknown} */ (null));
