// The loaded model: its weights and its state, and the calls that take turns on them.

import { ARRAYS, bytesOf, quoted, roundUp } from "./arrays.js";
import { Call } from "./call.js";
import { Gpu, lost, newDevice } from "./gpu.js";
import { checkedCall } from "./inputs.js";
import { PLAN } from "./plan.js";
import { readWeights } from "./weights.js";

/** @import { Slot } from "./call.js" */
/** @import { Program, Tensor, Weight } from "./plan.js" */
/** @import { Progress, Source } from "./weights.js" */

/**
 * Upload the model's weights, and compile what every call needs.
 * @param {{device?: GPUDevice, weights?: Source, onProgress?: Progress, tuning?: string}} [options]
 */
export async function load(options = {}) {
  if (options.tuning && !Object.hasOwn(PLAN.programs, options.tuning)) {
    throw new TypeError(`tuning must be "hardware" or "software", not ${quoted(options.tuning)}`);
  }
  const device = options.device ?? (await newDevice());
  const tuning =
    options.tuning ?? (device.adapterInfo?.isFallbackAdapter ? "software" : "hardware");
  const model = new Model(device, !options.device, PLAN.programs[tuning]);
  try {
    await model.prepare(options.weights ?? undefined, options.onProgress);
  } catch (error) {
    model.destroy();
    throw error;
  }
  /** @type {(tensor: Tensor) => Tensor} */
  const describe = ({ name, dtype, shape }) => ({ name, dtype, shape: [...shape] });
  /** @type {(...args: unknown[]) => Promise<unknown[]>} */
  const run = (...args) => model.call(args, false);
  return Object.assign(run, {
    /** @type {(...args: unknown[]) => Promise<unknown[]>} */
    toBuffers: (...args) => model.call(args, true),
    state: () => model.inTurn(() => model.state()),
    /** @type {(names?: Iterable<string>) => Promise<void>} */
    reset: (names) => model.inTurn(() => model.reset(names)),
    destroy: () => model.inTurn(async () => model.destroy()).catch(() => {}),
    device,
    tuning,
    inputs: PLAN.inputs.map(describe),
    outputs: PLAN.outputs.map(describe),
  });
}

class Model {
  /**
   * @param {GPUDevice} device
   * @param {boolean} ownsDevice
   * @param {Program} program
   */
  constructor(device, ownsDevice, program) {
    this.program = program;
    this.gpu = new Gpu(device);
    this.ownsDevice = ownsDevice;
    /** @type {Map<number, Slot>} */
    this.lasting = new Map();
    /** @type {Set<unknown>} */
    this.setups = new Set();
    /** @type {Map<Weight, Uint8Array | undefined>} Each state's first value, unless it is blank. */
    this.starts = new Map();
    /** @type {Promise<unknown>} */
    this.lastTurn = Promise.resolve();
    /** @type {string | undefined} Why it can never run again. */
    this.failure = undefined;
    device.lost.then((info) => {
      this.failure ??= lost(info.message).message;
    });
  }

  /**
   * @param {Source} [source]
   * @param {Progress} [onProgress]
   */
  async prepare(source, onProgress) {
    const { gpu } = this;
    const call = new Call(gpu, this.lasting, this.setups, { sizes: [], described: "" });
    /** @type {(weight: Weight, bytes: Uint8Array) => void} */
    const receive = (weight, bytes) => {
      if (this.failure) throw new Error(this.failure);
      call.requireWithin(weight.bytes, "maxBufferSize");
      const buffer = gpu.watched(call.verdicts, () => {
        const made = gpu.storage.take(weight.bytes, !weight.isState);
        gpu.write(made, bytes);
        return made;
      });
      this.lasting.set(weight.buffer, { bytes: weight.bytes, buffer });
      if (weight.isState) this.starts.set(weight, bytes.some(Boolean) ? bytes : undefined);
    };
    const compiling = gpu.compile(this.program.shaders);
    await Promise.all([readWeights(source, receive, onProgress), compiling]);
    await gpu.requireAccepted(call.verdicts);
    const [first] = this.program.instructions;
    if (first[0] === "setup") await call.setUp(first);
  }

  /**
   * Calls share the state, so each waits for the one before it.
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
   * @param {unknown[]} args
   * @param {boolean} staysOnDevice
   */
  async call(args, staysOnDevice) {
    const { gpu } = this;
    const given = checkedCall(args);
    if (this.failure) throw new Error(this.failure);
    const call = new Call(gpu, this.lasting, this.setups, given);
    /** @type {unknown} */
    let problem;
    try {
      // The inputs are taken now, since the caller may reuse them before this call has its turn.
      gpu.watched(call.verdicts, () => this.stage(call, given.contents));
    } catch (error) {
      problem = error;
    }
    return this.inTurn(async () => {
      try {
        if (problem) throw problem;
        return await this.results(call, staysOnDevice);
      } catch (error) {
        // A buffer that got no memory is of no use, and nothing tells which one that is.
        if (!(error instanceof RangeError) || call.verdicts.length) {
          call.held.forEach(call.release);
          gpu.clear(false);
        }
        throw error;
      } finally {
        call.held.forEach(call.release);
        gpu.endCall();
      }
    });
  }

  /**
   * @param {Call} call
   * @param {(Uint8Array | GPUBuffer | undefined)[]} contents
   */
  stage(call, contents) {
    PLAN.inputs.forEach(({ buffer, isUsed }, n) => {
      const content = contents[n];
      if (!content || !isUsed) return;
      const isBytes = content instanceof Uint8Array;
      const slot = { bytes: isBytes ? content.length : content.size };
      call.slots.set(buffer, slot);
      if (isBytes) this.gpu.write(call.bufferOf(slot), content);
      else this.gpu.submit([], [[content, call.bufferOf(slot), slot.bytes]]);
    });
  }

  /**
   * @param {Call} call
   * @param {boolean} staysOnDevice
   */
  async results(call, staysOnDevice) {
    const [, outputs, nexts] = await call.upToResults(this.program.instructions);
    const shapes = outputs.map(([, shape]) => shape.map(call.evaluate));
    const slots = outputs.map(([buffer]) => (buffer === null ? { bytes: 0 } : call.slot(buffer)));
    const sizes = shapes.map((shape, n) => bytesOf(PLAN.outputs[n].dtype, shape));
    const kept = [...slots, ...nexts.map(([, next]) => call.slot(next))];
    const contents = await call.flush(staysOnDevice ? [] : slots, kept);
    const results = staysOnDevice
      ? await this.copies(call, slots, sizes)
      : contents.map((bytes, n) => {
          const exact = bytes.byteLength === sizes[n] ? bytes : bytes.slice(0, sizes[n]);
          return new ARRAYS[PLAN.outputs[n].dtype](exact);
        });
    // Only a call whose checks have passed changes the state. It takes the old buffers in return.
    for (const [state, next] of nexts.map((pair) => pair.map(call.slot))) {
      [state.buffer, next.buffer] = [next.buffer, state.buffer];
    }
    results.forEach((result, n) => {
      Object.defineProperty(result, "shape", { value: shapes[n] });
      Object.defineProperty(results, PLAN.outputs[n].name, { value: result });
    });
    return results;
  }

  /**
   * @param {Call} call
   * @param {Slot[]} slots
   * @param {number[]} sizes
   */
  async copies(call, slots, sizes) {
    const { gpu } = this;
    const made = gpu.watched(call.verdicts, () => {
      const { usage } = gpu.storage;
      const made = sizes.map((size) => gpu.device.createBuffer({ size: roundUp(size, 4), usage }));
      gpu.submit(
        [],
        slots.map((slot, n) => [call.bufferOf(slot), made[n], sizes[n]]),
      );
      return made;
    });
    await gpu.requireAccepted(call.verdicts).catch((error) => {
      for (const buffer of made) buffer.destroy();
      throw error;
    });
    return made;
  }

  /** @param {Weight} weight */
  slotOf(weight) {
    return /** @type {Required<Slot>} */ (this.lasting.get(weight.buffer));
  }

  async state() {
    const states = PLAN.weights.filter((weight) => weight.isState);
    const slots = states.map((weight) => this.slotOf(weight));
    const contents = await this.gpu.read([], slots, []).catch((error) => {
      this.gpu.clear(false); // As after a call that fails.
      throw error;
    });
    return new Map(states.map(({ name, dtype }, n) => [name, new ARRAYS[dtype](contents[n])]));
  }

  /** @param {Iterable<string>} [names] */
  async reset(names) {
    const states = new Map([...this.starts.keys()].map((weight) => [weight.name, weight]));
    const chosen = Array.from(
      typeof names === "string" ? [names] : (names ?? states.keys()),
      (x) => {
        const weight = states.get(x);
        if (!weight) throw new TypeError(`the model has no state ${quoted(x)}`);
        return weight;
      },
    );
    /** @type {Promise<GPUError | null>[]} */
    const verdicts = [];
    this.gpu.watched(verdicts, () => {
      for (const weight of chosen) {
        const bytes = this.starts.get(weight) ?? new Uint8Array(weight.bytes);
        this.gpu.write(this.slotOf(weight).buffer, bytes);
      }
    });
    await this.gpu.requireAccepted(verdicts);
  }

  destroy() {
    this.failure = "the model has been destroyed";
    this.starts.clear(); // The device holds on to the model, to tell it of a loss.
    this.gpu.clear(true);
    if (this.ownsDevice) this.gpu.device.destroy();
  }
}
