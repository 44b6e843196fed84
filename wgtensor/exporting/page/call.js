// One call: it follows the plan for its sizes, and runs the dispatches that it comes to.

import { evaluator } from "./formulas.js";
import { labelOf } from "./inputs.js";
import { PLAN } from "./plan.js";

/** @import { Command, Gpu } from "./gpu.js" */
/** @import { Block, Instruction, Stop } from "./plan.js" */

/**
 * @typedef {{bytes: number, buffer?: GPUBuffer}} Slot It gets its buffer when that is first used.
 * @typedef {{slot: Slot, window?: number[]}} Use
 * @typedef {Omit<Command, "bindings"> & {uses: Use[]}} Dispatch
 * @typedef {{body: Dispatch[], count: Slot}} Loop
 */

const FAULT_RECORD = 0; // The buffer in which kernels note a failed check.
const SLOT_WORDS = 4; // For each check: whether it failed, its site, its limit and the value.

/** @type {(work: Dispatch | Loop) => Slot[]} */
const slotsOf = (work) =>
  "body" in work ? [work.count, ...work.body.flatMap(slotsOf)] : work.uses.map((use) => use.slot);

export class Call {
  /**
   * @param {Gpu} gpu
   * @param {Map<number, Slot>} lasting The model's weights and state, and what its setups made.
   * @param {Set<unknown>} setups Those that have run.
   * @param {{sizes: number[], described: string}} given
   */
  constructor(gpu, lasting, setups, { sizes, described }) {
    this.gpu = gpu;
    this.lasting = lasting;
    this.setups = setups;
    this.sizes = sizes;
    this.described = described;
    this.evaluate = evaluator(sizes);
    this.turn = 0;
    /** @type {Map<number, Slot>} */
    this.slots = new Map([[FAULT_RECORD, { bytes: 0 }]]);
    /** @type {Set<Slot>} Those with a buffer, which it has to give back. */
    this.held = new Set();
    /** @type {(Dispatch | Loop)[]} */
    this.queue = [];
    /** @type {Set<number>} */
    this.parts = new Set();
    /** @type {Promise<GPUError | null>[]} */
    this.verdicts = [];
  }

  /** @type {(number: number) => Slot} */
  slot = (number) => /** @type {Slot} */ (this.slots.get(number) ?? this.lasting.get(number));

  /** @type {(slot: Slot) => GPUBuffer} */
  bufferOf = (slot) => {
    if (!slot.buffer) {
      this.requireWithin(slot.bytes, "maxBufferSize");
      slot.buffer = this.gpu.storage.take(slot.bytes);
      this.held.add(slot);
    }
    return slot.buffer;
  };

  /** @type {(slot: Slot) => void} */
  release = (slot) => {
    if (slot.buffer && this.held.delete(slot)) {
      this.gpu.storage.give(slot.buffer);
      slot.buffer = undefined;
    }
  };

  /**
   * @param {number} bytes
   * @param {"maxBufferSize" | "maxStorageBufferBindingSize"} name
   */
  requireWithin(bytes, name) {
    const limit = this.gpu.device.limits[name];
    if (bytes > limit) {
      throw this.refusal(`a tensor of ${bytes} bytes passes the device's ${name} of ${limit}`);
    }
  }

  /** @param {string} reason */
  refusal(reason) {
    const read = this.sizes.slice(PLAN.sizes.length).map((size) => `a size of ${size} from data`);
    const sizes = [this.described, ...read].filter(Boolean).join(", ");
    return new RangeError(sizes ? `the model cannot run with ${sizes}: ${reason}` : reason);
  }

  /**
   * Do all the work but the last stage's. Gives the plan's results, which that will make.
   * @param {Block} program
   */
  async upToResults(program) {
    for (const stop of this.follow(program)) {
      if (stop[0] === "results") return stop;
      if (stop[0] === "read") {
        const [, buffer, size, kept] = stop;
        const [count] = await this.flush([this.slot(buffer)], kept.map(this.slot));
        this.sizes[size] = new Int32Array(count)[0];
      } else if (!this.setups.has(stop)) {
        await this.setUp(stop);
      }
    }
    throw new Error("model.js is damaged: its plan has no end");
  }

  /** @param {Extract<Stop, {0: "setup"}>} setup */
  async setUp(setup) {
    const [, body, kept] = setup;
    Array.from(this.follow(body));
    await this.flush([], [...this.held, ...kept.map(this.slot)]);
    for (const number of kept) {
      const slot = this.slot(number);
      this.gpu.watched(this.verdicts, () => this.bufferOf(slot));
      this.lasting.set(number, slot);
    }
    for (const number of kept) this.held.delete(this.slot(number));
    this.setups.add(setup);
  }

  /**
   * Queue the dispatches, up to each place where they have to run.
   * @param {Block} instructions
   * @returns {Generator<Stop>}
   */
  *follow(instructions) {
    for (const each of instructions) {
      if (each[0] === "run") {
        this.enqueue(each);
      } else if (each[0] === "new") {
        this.slots.set(each[1], { bytes: this.evaluate(each[2]) });
      } else if (each[0] === "alias") {
        this.slots.set(each[1], this.slot(each[2]));
      } else if (each[0] === "if") {
        yield* this.follow(this.evaluate(each[1]) ? each[2] : each[3]);
      } else if (each[0] === "require") {
        if (!this.evaluate(each[1])) throw this.refusal(PLAN.errors[each[2]].message);
      } else if (each[0] === "once") {
        if (this.parts.size < this.parts.add(each[1]).size) yield* this.follow(PLAN.parts[each[1]]);
      } else if (each[0] === "repeat") {
        const times = this.evaluate(each[2]);
        for (this.turn = 0; this.turn < times; this.turn++) yield* this.follow(each[1]);
      } else if (each[0] === "loop") {
        const start = this.queue.length;
        yield* this.follow(each[1]);
        const body = /** @type {Dispatch[]} */ (this.queue.splice(start));
        this.queue.push({ body, count: this.slot(each[2]) });
      } else {
        yield each;
      }
    }
  }

  /** @param {Extract<Instruction, {0: "run"}>} instruction */
  enqueue([, shader, bindings, parameters, groups, work]) {
    const { evaluate } = this;
    if (!evaluate(groups)) return;
    const words = PLAN.words[parameters].map((x) => (x === null ? this.turn : evaluate(x)));
    const place = PLAN.shaders[shader].slot;
    if (place !== undefined) {
      const record = this.slot(FAULT_RECORD);
      words[place] = record.bytes / (4 * SLOT_WORDS);
      record.bytes += 4 * SLOT_WORDS;
    }
    const uses = bindings.map((x) =>
      typeof x === "number"
        ? { slot: this.slot(x) }
        : { slot: this.slot(x[0]), window: x.slice(1).map(evaluate) },
    );
    this.queue.push({ shader, uses, words, groups: evaluate(groups), work: evaluate(work) });
  }

  /**
   * Run the queue, and read some slots after it. Any other is given back after its last use.
   * @param {Slot[]} wanted
   * @param {Slot[]} kept
   */
  async flush(wanted, kept) {
    const { gpu, verdicts } = this;
    const [queue, record] = [this.queue.splice(0), this.slot(FAULT_RECORD)];
    await gpu.compile(queue.flatMap((x) => ("body" in x ? x.body : x)).map((x) => x.shader));
    /** @type {Map<Slot, unknown>} */
    const lastUsers = new Map(queue.flatMap((work) => slotsOf(work).map((slot) => [slot, work])));
    for (const slot of [record, ...wanted, ...kept]) lastUsers.delete(slot);
    gpu.watched(verdicts, () => gpu.write(this.bufferOf(record), new Uint8Array(record.bytes)));
    /** @type {Command[]} */
    const commands = [];
    /** @type {(work: Dispatch | Loop) => void} */
    const finish = (work) => {
      for (const slot of slotsOf(work)) if (lastUsers.get(slot) === work) this.release(slot);
    };
    for (let next = 0; ; next++) {
      gpu.watched(verdicts, () => {
        for (; next < queue.length && !("body" in queue[next]); next++) {
          commands.push(this.bound(/** @type {Dispatch} */ (queue[next])));
          finish(queue[next]);
        }
      });
      const loop = /** @type {Loop | undefined} */ (queue[next]);
      if (!loop) break;
      const body = gpu.watched(verdicts, () => loop.body.map((dispatch) => this.bound(dispatch)));
      do commands.push(...body);
      while (new Int32Array((await this.read(commands.splice(0), [loop.count]))[0])[0]);
      finish(loop);
    }
    const found = await this.read(commands, wanted);
    for (const slot of this.held) if (!kept.includes(slot)) this.release(slot);
    record.bytes = 0;
    return found;
  }

  /** @type {(dispatch: Dispatch) => Command} */
  bound({ uses, ...others }) {
    const limit = this.gpu.device.limits.maxStorageBufferBindingSize;
    const bindings = uses.map(({ slot, window }) => {
      this.requireWithin(window?.[1] ?? slot.bytes, "maxStorageBufferBindingSize");
      const buffer = this.bufferOf(slot);
      const [offset, size] = window ?? [0, Math.min(buffer.size, limit)];
      return { buffer, offset, size };
    });
    return { ...others, bindings };
  }

  /**
   * Each read also brings back the checks so far.
   * @param {Command[]} commands
   * @param {Slot[]} slots
   */
  async read(commands, slots) {
    const sources = this.gpu.watched(this.verdicts, () =>
      [this.slot(FAULT_RECORD), ...slots].map((x) => ({ ...x, buffer: this.bufferOf(x) })),
    );
    const [record, ...found] = await this.gpu.read(commands, sources, this.verdicts);
    const words = new Int32Array(record);
    const first = words.findIndex((word, n) => word !== 0 && n % SLOT_WORDS === 0);
    if (first < 0) return found;
    const [site, limit, value] = words.subarray(first + 1);
    const { message, inputs } = PLAN.errors[site];
    const problem = message.replaceAll("{value}", `${value}`).replaceAll("{limit}", `${limit}`);
    const origin = inputs.length ? `; it comes from ${inputs.map(labelOf).join(" or ")}` : "";
    throw new RangeError(problem + origin);
  }
}
