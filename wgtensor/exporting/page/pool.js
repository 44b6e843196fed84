// Buffers that serve call after call, whatever the sizes.

import { roundUp } from "./arrays.js";

/** @typedef {{buffer: GPUBuffer, size: number, number: number, lastCall: number}} Entry */

export const ALIGNMENT = 256; // Kernels may touch the padding up to this.
const REMEMBERED_CALLS = 64;

export class Pool {
  /**
   * @param {GPUDevice} device
   * @param {number} usage
   */
  constructor(device, usage) {
    this.device = device;
    this.usage = usage;
    /** @type {Map<GPUBuffer, Entry>} */
    this.buffers = new Map();
    /** @type {Set<Entry>} Kept apart, so that a search does not pass all the weights. */
    this.idle = new Set();
    this.made = 0;
    /** @type {number[]} The bytes that each of the latest calls used. */
    this.needs = [];
    this.calls = 0;
  }

  /**
   * The same requests get the same buffers, so that a call finds its bind groups again.
   * @param {number} bytes
   * @param {boolean} [isForGood] It then needs no room for the requests of later calls.
   */
  take(bytes, isForGood) {
    const step = Math.max(ALIGNMENT, isForGood ? 0 : 2 ** Math.floor(Math.log2(bytes) - 2));
    const size = Math.min(roundUp(bytes || 1, step), this.device.limits.maxBufferSize);
    let best;
    for (const each of this.idle) {
      const fits = each.size >= size && each.size <= 2 * size;
      if (fits && (!best || (each.size - best.size || each.number - best.number) < 0)) best = each;
    }
    if (!best) {
      const buffer = this.device.createBuffer({ size, usage: this.usage });
      best = { buffer, size, number: this.made++, lastCall: this.calls };
      this.buffers.set(buffer, best);
    }
    this.idle.delete(best);
    return best.buffer;
  }

  /** @param {GPUBuffer} buffer */
  give(buffer) {
    const entry = this.buffers.get(buffer);
    if (!entry) return;
    entry.lastCall = this.calls;
    this.idle.add(entry);
  }

  /** It keeps at most twice what a recent call used. Gives whether it destroyed any buffer. */
  endCall() {
    const idle = [...this.idle];
    /** @type {(entries: Entry[]) => number} */
    const total = (entries) => entries.reduce((sum, entry) => sum + entry.size, 0);
    this.needs[this.calls % REMEMBERED_CALLS] = total(
      idle.filter((entry) => entry.lastCall === this.calls),
    );
    this.calls++;
    let excess = total(idle) - 2 * Math.max(...this.needs);
    const isOver = excess > 0;
    for (const entry of isOver ? idle.sort((a, b) => a.lastCall - b.lastCall) : []) {
      if (excess > 0) this.drop(entry);
      excess -= entry.size;
    }
    return isOver;
  }

  /** @param {boolean} dropsAll Otherwise those in use stay. */
  clear(dropsAll) {
    for (const entry of dropsAll ? this.buffers.values() : this.idle) this.drop(entry);
  }

  /** @param {Entry} entry */
  drop(entry) {
    entry.buffer.destroy();
    this.buffers.delete(entry.buffer);
    this.idle.delete(entry);
  }
}
