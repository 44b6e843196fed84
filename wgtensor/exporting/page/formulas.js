// Works out the plan's formulas for the sizes of one call.

import { PLAN } from "./plan.js";

/** @import { Value } from "./plan.js" */

/** @type {(floats: Float32Array | Float64Array) => Uint32Array} */
const wordsOf = (floats) => new Uint32Array(floats.buffer);

/** @type {(x: number) => number} */
const bitLength = (x) => (x < 2 ** 32 ? 32 - Math.clz32(x) : 32 + bitLength(x / 2 ** 32));

/** @type {(x: number) => number} Python's ints have no end, but a double loses their low bits. */
function exact(x) {
  if (Math.abs(x) <= Number.MAX_SAFE_INTEGER) return x;
  throw new RangeError("the model cannot run at these sizes: a number made of them passes 2 ** 53");
}

/** @type {Record<string, (a: number, b: number) => number | boolean>} They follow Python's. */
const FUNCTIONS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "**": (a, b) => a ** b,
  "//": (a, b) => b && Math.floor(exact(a) / b),
  "%": (a, b) => exact(a) - (b && b * Math.floor(a / b)),
  "|": (a, b) => Number(BigInt(exact(a)) | BigInt(exact(b))),
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  ">=": (a, b) => a >= b,
  max: Math.max,
  exp2: (a) => 2 ** a,
  bit_length: bitLength,
  floor: Math.floor,
  float32: (a) => wordsOf(Float32Array.of(a))[0],
  float64_low: (a) => wordsOf(Float64Array.of(a))[0],
  float64_high: (a) => wordsOf(Float64Array.of(a))[1],
};

/**
 * A line is worked out when it is first needed, since a size may be read only after others.
 * @param {number[]} sizes
 */
export function evaluator(sizes) {
  const known = new Float64Array(PLAN.formulas.length).fill(Number.NaN);
  /** @type {(value: Value) => number} */
  const evaluate = (value) => {
    if (typeof value === "number") return value;
    const line = value[0];
    if (Number.isNaN(known[line])) {
      const [name, a, b = 0] = PLAN.formulas[line];
      known[line] = name === "size" ? sizes[+a] : +FUNCTIONS[name](evaluate(a), evaluate(b));
    }
    return known[line];
  };
  return evaluate;
}
