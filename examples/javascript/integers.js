// The operations of the reference's chapter "Integers". A value is its unsigned reading, as a BigInt.
"use strict";

class Trap {
  constructor(kind) {
    this.kind = kind;
  }
}

const signed = (x, n) => BigInt.asIntN(n, x);
const fitsSigned = (exact, n) => BigInt.asIntN(n, exact) === exact;
const fitsUnsigned = (exact, n) => BigInt.asUintN(n, exact) === exact;
const digits = (x, n) => x.toString(2).padStart(n, "0");

function overflowUnless(holds) {
  if (!holds) throw new Trap("overflow");
}

// int.overflow: `sign` is "s", "u", "su" or absent, and `exact` works on either reading.
function checkFit(sign, exact, n) {
  if (sign?.includes("s")) overflowUnless(fitsSigned(exact((x) => signed(x, n)), n));
  if (sign?.includes("u")) overflowUnless(fitsUnsigned(exact((x) => x), n));
}

function arithmetic(combine) {
  return ({ n, mode, sign }, a, b) => {
    if (mode === "checked") checkFit(sign, (read) => combine(read(a), read(b)), n);
    return combine(a, b);
  };
}

// int.shift and int.shift-failure
function shift(move) {
  return ({ n, mode, sign }, a, b) => {
    if (mode === "checked") {
      overflowUnless(b < BigInt(n));
      checkFit(sign, (read) => read(a) << b, n);
    }
    return move(a, b % BigInt(n), n);
  };
}

// int.divide and int.divide-failure. BigInt's own division rounds toward zero.
function division(isSigned, parts) {
  return ({ n }, a, b) => {
    if (b === 0n) throw new Trap("div_zero");
    if (isSigned) [a, b] = [signed(a, n), signed(b, n)];
    const both = { quotient: a / b, remainder: a - (a / b) * b };
    if (isSigned && parts.includes("quotient")) overflowUnless(fitsSigned(both.quotient, n));
    return parts.map((part) => both[part]);
  };
}

function rotateLeft(a, places, n) {
  const text = digits(a, n);
  return BigInt(`0b${text.slice(places)}${text.slice(0, places)}`);
}

const RELATIONS = {
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  gt: (a, b) => a > b,
  ge: (a, b) => a >= b,
};

function compare({ n, mode: predicate }, a, b) {
  if (predicate.startsWith("s")) [a, b] = [signed(a, n), signed(b, n)];
  return RELATIONS[predicate.slice(-2)](a, b);
}

// Each takes the width `n` with the flags, then the operands. The caller cuts results to their width.
const OPERATIONS = {
  add: arithmetic((a, b) => a + b),
  sub: arithmetic((a, b) => a - b),
  mul: arithmetic((a, b) => a * b),
  umulh: ({ n }, a, b) => (a * b) >> BigInt(n),
  smulh: ({ n }, a, b) => (signed(a, n) * signed(b, n)) >> BigInt(n),
  udiv: division(false, ["quotient"]),
  urem: division(false, ["remainder"]),
  udivrem: division(false, ["quotient", "remainder"]),
  sdiv: division(true, ["quotient"]),
  srem: division(true, ["remainder"]),
  sdivrem: division(true, ["quotient", "remainder"]),
  shl: shift((a, count) => a << count),
  lshr: shift((a, count) => a >> count),
  ashr: shift((a, count, n) => signed(a, n) >> count),
  rotl: ({ n }, a, b) => rotateLeft(a, Number(b % BigInt(n)), n),
  rotr: ({ n }, a, b) => rotateLeft(a, n - Number(b % BigInt(n)), n),
  and: (_, a, b) => a & b,
  or: (_, a, b) => a | b,
  xor: (_, a, b) => a ^ b,
  clz: ({ n }, a) => digits(a, n).match(/^0*/)[0].length,
  ctz: ({ n }, a) => digits(a, n).match(/0*$/)[0].length,
  popcnt: ({ n }, a) => digits(a, n).replaceAll("0", "").length,
  bswap: ({ n }, a) => BigInt(`0b${digits(a, n).match(/.{8}/g).reverse().join("")}`),
  smin: ({ n }, a, b) => (signed(a, n) < signed(b, n) ? a : b),
  smax: ({ n }, a, b) => (signed(a, n) > signed(b, n) ? a : b),
  umin: (_, a, b) => (a < b ? a : b),
  umax: (_, a, b) => (a > b ? a : b),
  icmp: compare,
  zext: (_, a) => a,
  trunc: (_, a) => a,
  sext: ({ n }, a) => signed(a, n),
  select: (_, condition, a, b) => (condition === 1n ? a : b),
};

module.exports = { OPERATIONS, Trap };
