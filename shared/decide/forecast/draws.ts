// The choices of a forecast. Each depends only on whose choice it is, and not on the choices before it. A plan is therefore the
// same each time, and a change in one pool moves no pod in another.

/** FNV-1a. */
export function seedOf(name: string): number {
  let value = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) value = Math.imul(value ^ name.charCodeAt(i), 0x01000193);
  return value;
}

/** A number from 0 up to 1. */
export function draw(seed: number, round: number): number {
  let value = Math.imul(seed ^ Math.imul(round + 1, 0x9e3779b1), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 15), 0xc2b2ae35);
  return ((value ^ (value >>> 16)) >>> 0) / 2 ** 32;
}
