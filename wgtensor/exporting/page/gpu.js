// A device, with what a model keeps on it: pipelines, bind groups and pooled buffers.

import { roundUp } from "./arrays.js";
import { PLAN } from "./plan.js";
import { ALIGNMENT, Pool } from "./pool.js";

/**
 * @typedef {object} Command
 * @property {number} shader
 * @property {Required<GPUBufferBinding>[]} bindings
 * @property {number[]} words
 * @property {number} groups
 * @property {number} work In multiply-adds.
 */

// The most work in one submit. A system resets a GPU that spends about 2 s on one.
const BATCH_WORK = 2 ** 32;
const MOST_WORKGROUPS = 65535;
const UNIFORM_BYTES = 4096; // The most that a dispatch has.
const MOST_BIND_GROUPS = 8192;
/** @type {GPUErrorFilter[]} */
const ERROR_KINDS = ["validation", "out-of-memory", "internal"];

/** @type {(reason: string) => Error} */
export const lost = (reason) => new Error(`the device was lost (${reason}); load the model again`);

export async function newDevice() {
  if (!globalThis.navigator?.gpu) {
    throw new Error(
      "WebGPU is not available here. It needs a recent browser, and a page on https or localhost.",
    );
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU is not available here: the browser offers no adapter.");
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  return adapter.requestDevice({ requiredLimits: { maxBufferSize, maxStorageBufferBindingSize } });
}

export class Gpu {
  /** @param {GPUDevice} device */
  constructor(device) {
    const { STORAGE, COPY_SRC, COPY_DST, VERTEX, MAP_READ, UNIFORM } = GPUBufferUsage;
    this.device = device;
    this.storage = new Pool(device, STORAGE | COPY_SRC | COPY_DST | VERTEX);
    this.staging = new Pool(device, MAP_READ | COPY_DST);
    this.uniforms = new Pool(device, UNIFORM | COPY_DST);
    this.uniformLayout = this.layoutOf([{ type: "uniform", hasDynamicOffset: true }]);
    /** @type {{layout: GPUBindGroupLayout, pipeline: GPUComputePipeline}[]} */
    this.compiled = [];
    /** @type {Map<string, GPUBindGroup>} */
    this.bindGroups = new Map();
    /** @type {WeakMap<GPUBuffer, number>} */
    this.numbers = new WeakMap();
    this.bufferCount = 0;
  }

  /** @param {GPUBufferBindingLayout[]} buffers */
  layoutOf(buffers) {
    const visibility = GPUShaderStage.COMPUTE;
    const entries = buffers.map((buffer, binding) => ({ binding, visibility, buffer }));
    return this.device.createBindGroupLayout({ entries });
  }

  /** @param {Iterable<number>} shaders */
  async compile(shaders) {
    const missing = [...new Set(shaders)].filter((number) => !this.compiled[number]);
    const compiling = missing.map(async (number) => {
      const { writable, code } = PLAN.shaders[number];
      const layout = this.layoutOf(
        writable.map((writes) => ({ type: writes ? "storage" : "read-only-storage" })),
      );
      const text = code.map((paragraph) => PLAN.paragraphs[paragraph]).join("\n\n");
      const pipeline = await this.device.createComputePipelineAsync({
        layout: this.device.createPipelineLayout({
          bindGroupLayouts: [layout, this.uniformLayout],
        }),
        compute: { module: this.device.createShaderModule({ code: text }), entryPoint: "main" },
      });
      this.compiled[number] = { layout, pipeline };
    });
    await Promise.all(compiling);
  }

  /**
   * WebGPU skips a bad command and only logs it, which would leave stale results. Its answer comes
   * later, so it is added to the verdicts, and the work goes on.
   * @template T
   * @param {Promise<GPUError | null>[]} verdicts
   * @param {() => T} work
   */
  watched(verdicts, work) {
    for (const kind of ERROR_KINDS) this.device.pushErrorScope(kind);
    try {
      return work();
    } finally {
      // A lost device may reject them, and the next read then fails.
      verdicts.push(...ERROR_KINDS.map(() => this.device.popErrorScope().catch(() => null)));
    }
  }

  /** @param {Promise<GPUError | null>[]} verdicts */
  async requireAccepted(verdicts) {
    const errors = (await Promise.all(verdicts.splice(0))).filter(Boolean);
    // The commands on a buffer that got no memory are all invalid, so that is the cause to give.
    const error = errors.find((each) => each instanceof GPUOutOfMemoryError) ?? errors[0];
    if (error) throw new Error(`WebGPU refused the model's work: ${error.message}`);
  }

  /**
   * Firefox looks for finished work only every 100 ms, and at each submit.
   * @template T
   * @param {Promise<T>} mapping
   */
  polled(mapping) {
    if (!globalThis.navigator?.userAgent.includes("Firefox")) return mapping;
    const poll = () => this.device.queue.submit([]);
    const timer = setInterval(poll, 1);
    poll();
    return mapping.finally(() => clearInterval(timer));
  }

  /**
   * @param {GPUBuffer} buffer
   * @param {Uint8Array} bytes
   */
  write(buffer, bytes) {
    const whole = bytes.length - (bytes.length % 4);
    this.device.queue.writeBuffer(buffer, 0, bytes.buffer, bytes.byteOffset, whole);
    if (whole < bytes.length) {
      const last = Uint8Array.from({ length: 4 }, (_, n) => bytes[whole + n] ?? 0);
      this.device.queue.writeBuffer(buffer, whole, last);
    }
  }

  /**
   * @param {Command[]} commands
   * @param {[source: GPUBuffer, target: GPUBuffer, bytes: number][]} copies They come after.
   */
  submit(commands, copies) {
    const pieces = commands.flatMap(piecesOf);
    /** @type {(command: Command) => number} */
    const room = (command) => roundUp(4 * command.words.length, ALIGNMENT);
    const words = new Uint32Array(pieces.reduce((sum, piece) => sum + room(piece), 0) / 4);
    const uniforms = this.uniforms.take(words.byteLength + UNIFORM_BYTES);
    const window = { buffer: uniforms, offset: 0, size: UNIFORM_BYTES };
    const parameters = this.bindGroup(-1, this.uniformLayout, [window]);
    const batches = [];
    let [encoder, offset, work] = [this.device.createCommandEncoder(), 0, 0];
    let pass = encoder.beginComputePass();
    for (const piece of pieces) {
      if (work && work + piece.work > BATCH_WORK) {
        pass.end();
        batches.push(encoder.finish());
        [encoder, work] = [this.device.createCommandEncoder(), 0];
        pass = encoder.beginComputePass();
      }
      const { layout, pipeline } = this.compiled[piece.shader];
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, this.bindGroup(piece.shader, layout, piece.bindings));
      pass.setBindGroup(1, parameters, [offset]);
      pass.dispatchWorkgroups(piece.groups);
      words.set(piece.words, offset / 4);
      offset += room(piece);
      work += piece.work;
    }
    pass.end();
    for (const [source, target, bytes] of copies) {
      encoder.copyBufferToBuffer(source, 0, target, 0, roundUp(bytes, 4));
    }
    this.device.queue.writeBuffer(uniforms, 0, words);
    for (const batch of [...batches, encoder.finish()]) this.device.queue.submit([batch]);
    this.uniforms.give(uniforms);
  }

  /**
   * @param {number} shader
   * @param {GPUBindGroupLayout} layout
   * @param {Command["bindings"]} bindings
   */
  bindGroup(shader, layout, bindings) {
    let key = `${shader}`;
    for (const { buffer, offset, size } of bindings) {
      if (!this.numbers.has(buffer)) this.numbers.set(buffer, this.bufferCount++);
      key += ` ${this.numbers.get(buffer)},${offset},${size}`;
    }
    let group = this.bindGroups.get(key);
    if (!group) {
      if (this.bindGroups.size >= MOST_BIND_GROUPS) this.bindGroups.clear();
      const entries = bindings.map((resource, binding) => ({ binding, resource }));
      group = this.device.createBindGroup({ layout, entries });
      this.bindGroups.set(key, group);
    }
    return group;
  }

  /**
   * Submit the commands, and give the first bytes of each source after them.
   * @param {Command[]} commands
   * @param {{buffer: GPUBuffer, bytes: number}[]} sources
   * @param {Promise<GPUError | null>[]} verdicts
   */
  async read(commands, sources, verdicts) {
    const copies = this.watched(verdicts, () => {
      const copies = sources.map(({ bytes }) => this.staging.take(bytes));
      this.submit(
        commands,
        sources.map(({ buffer, bytes }, n) => [buffer, copies[n], bytes]),
      );
      return copies;
    });
    const sizes = sources.map(({ bytes }) => roundUp(bytes, 4));
    const mapping = Promise.all(copies.map((x, n) => x.mapAsync(GPUMapMode.READ, 0, sizes[n])));
    mapping.catch(() => {}); // A verdict says more.
    try {
      await this.requireAccepted(verdicts);
      await this.polled(mapping);
      return copies.map((x, n) => x.getMappedRange(0, sizes[n]).slice(0, sources[n].bytes));
    } catch (error) {
      // A mapping may fail before the device says that it is lost.
      if (error instanceof DOMException && error.name === "AbortError") throw lost(error.message);
      throw error;
    } finally {
      for (const buffer of copies) {
        buffer.unmap();
        this.staging.give(buffer);
      }
    }
  }

  get pools() {
    return [this.storage, this.staging, this.uniforms];
  }

  endCall() {
    if (this.pools.map((pool) => pool.endCall()).includes(true)) this.bindGroups.clear();
  }

  /** @param {boolean} dropsAll Otherwise the buffers in use stay. */
  clear(dropsAll) {
    for (const pool of this.pools) pool.clear(dropsAll);
    this.bindGroups.clear();
  }
}

/**
 * Workgroups never wait for each other, so a long dispatch can be cut into ranges of them.
 * @param {Command} command
 */
function piecesOf(command) {
  const { shader, groups, work } = command;
  const most = Math.min(MOST_WORKGROUPS, Math.floor((groups * BATCH_WORK) / (work || 1)) || 1);
  if (groups <= most) return [command];
  const count = Math.ceil(groups / most);
  const step = Math.ceil(groups / count);
  return Array.from({ length: Math.ceil(groups / step) }, (_, n) => {
    const words = [...command.words];
    words[PLAN.shaders[shader].firstGroup] = n * step;
    return { ...command, words, groups: Math.min(step, groups - n * step), work: work / count };
  });
}
