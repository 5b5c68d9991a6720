"""The idioms that functions are composed of: families of the expressions that passes look for.

An idiom is an S-expression. Equal parts of one function are one value, and a leaf may become another idiom.

| leaf | stands for |
|---|---|
| `x y z`, `a b`, `w k`, `p q` | integers of the main width, narrower ones, wider ones, conditions |
| `f g h`, `e` | floats, and one of another format |
| `u v`, `s t` | vectors, and scalars of their element |
| `m n`, `slot`, `table` | pointers: parameters, an `alloca` and a constant array |
| `i j r` | in a loop, the counter, its next value and the accumulator |
| `C D E`, `S R`, `P Q`, `M`, `L` | related constants, shift counts, powers of two, a mask, a small number |
| `never` | an arm that is unreachable |
| `W`, `N`, `MIN`, `MAX`, `INF` | the width in hand, the narrower width, the signed limits and infinity |

Any other leaf is a Python expression of the constants, with square brackets for grouping. An operator is one
of LLVM's, one of the forms in `builder.py` and `control_flow.py`, or one of the `FAMILIES`. `a|b` is either.
An operator with a prime is the same throughout the function, and `(again E)` computes E a second time.
"""

from __future__ import annotations

import re
from functools import cache
from typing import TypeAlias

from assay.bridges.llvm.read.lines import FLOAT_PREDICATES, INTEGER_PREDICATES

Tree: TypeAlias = "str | tuple[Tree, ...]"

_REDUCTIONS = ("add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax")
_FAMILIES = {
    "addsub": "add sub",
    "arith": "add add sub mul",
    "logic": "and or xor",
    "shr": "lshr ashr",
    "shift": "shl shl lshr ashr",
    "div": "udiv sdiv",
    "rem": "urem srem",
    "divrem": "div rem",
    "minmax": "smin smax umin umax",
    "sat": "uadd.sat usub.sat sadd.sat ssub.sat uadd.sat usub.sat ushl.sat sshl.sat",
    "bin": "arith arith arith logic logic shift shift divrem",
    "op": "bin bin bin bin bin minmax sat",
    "zeros": "ctlz cttz",
    "count": "ctlz cttz ctpop",
    "swap": "bswap bitreverse",
    "unary": "not neg abs count swap freeze not neg",
    "funnel": "fshl fshr",
    "ext": "zext sext",
    "checked": " ".join(f"{sign}{each}.with.overflow" for sign in "su" for each in ("add", "sub", "mul")),
    "eqne": "eq ne",
    "uorder": "ult ugt ule uge ult ugt",
    "sorder": "slt sgt sle sge slt sgt",
    "order": "uorder sorder",
    "cmp": "eqne uorder sorder",
    "both": "and land",
    "either": "or lor",
    "andor": "both either",
    "fbin": "fadd fsub fmul fdiv",
    "fminmax": "minnum maxnum minimum maximum",
    "round": "floor ceil ftrunc rint roundeven",
    "funary": "fneg fneg fabs fabs round sqrt",
    "fop": "fbin fbin fbin fminmax copysign",
    "fcmp": " ".join(f"f{each}" for each in FLOAT_PREDICATES),
    "feqne": "foeq fone fueq fune",
    "itofp": "sitofp uitofp",
    "fptoi": "fptosi fptoui fptosi fptoui fptosi.sat fptoui.sat",
    "reduce": " ".join(f"vector.reduce.{x}" for x in _REDUCTIONS),
}  # fmt: skip
FAMILIES = {name: tuple(members.split()) for name, members in _FAMILIES.items()}

# What gives a value known bits or a range, and what demands only some of them.
_SMALL = """
(and x C) (or x C) (bin x C) (bin C x) (op x C) (op x y) (bin x y) (shift x S) (shl 1 x) (shift C x) (not x)
(neg x) (unary x) (freeze x) (ext a) (ext p) (trunc w) (select p x y) (select p C D) (select p x C) (add x C)
(minmax x C) (rem x C) (and x M) (abs x) (ext (trunc x)) (shr x W-1) (funnel x y S) (trunc x) (ext x)
(cmp x C) (cmp x C) (cmp x y) (eqne x 0) (slt x 0) (sgt x -1) (not p) (andor p q) (freeze p) (bit x)
(logic p q) (funary f) (fneg f) (fabs f) (fbin f C) (fbin C f) (fop f g) (select p f g) (select p f C)
(itofp x) (fcast e) (fcmp f C) (fcmp f g) (fcmp f 0) (asint f) (fptoi f) (freeze f) (isclass f) (copysign f g)
"""

_INTEGERS = """
(bin' (bin' x C) D) (op (op x C) D) (op (op C x) D) (op C (op x D)) (op C (op D x)) (op (op x y) C)
(op (op x y) x) (op (op x y) y) (op x (op x y)) (op (op x C) x) (op (op x y) (op x y)) (op (op x C) y)
(bin (bin' x y) (bin' x z)) (bin (bin' x z) (bin' y z)) (op (op' x C) (op' y C)) (op (op x C) (op x D))
(bin (bin x C) (bin y D)) (arith (arith x y) z) (arith (arith (arith x y) z) x)
(arith (arith x y) (arith x z)) (arith (arith (arith x C) y) (arith z D)) (addsub (mul x y) (mul x z))
(addsub (shl x S) (mul x C)) (op (unary x) C) (op (unary' x) (unary' y)) (unary (op x y)) (unary (op x C))
(unary (op C x)) (unary (unary x)) (op (neg x) y) (op x (neg y)) (op (neg x) x) (op (not x) y) (op (not x) x)
(not (op (not x) y)) (sub x (op y z)) (neg (select p x (neg y))) (neg (op (neg x) C))
(sub C (select p (op x D) E)) (sub y (shift (sub x z) S)) (logic (logic x y) (logic (not x) y))
(logic (logic x (not y)) (logic (not x) y)) (addsub (logic x y) (logic x y))
(logic (not (logic x y)) (logic x z)) (logic (logic (not (logic x y)) z) (not (logic x z)))
(logic (and x z) (and y (not z))) (xor (and (xor x y) z) y) (xor (and (xor x y) C) y)
(or (and x C) (and y ~C)) (or (and x (sext p)) (and y (not (sext p)))) (logic (addsub x C) M)
(logic x (add x -1)) (logic x (neg x)) (logic (not x) (add x -1)) (add (xor x MIN) C)
(add (xor (and x M) M+1>>1) -[M+1>>1]) (sub (xor x M) M) (shift (shift x S) R) (shift (shift x S) S)
(shift (shift x y) y) (shift (shift x y) z) (shift (shift C x) S) (shift (shift C x) x) (shift (bin x C) S)
(shift (bin (shift x S) y) S) (shift (bin (shift x S) C) R) (shift C (addsub x D)) (shift C (sub D x))
(shift (shift x (sub W-1 y)) (add y C)) (shift x (rem y C)) (shift x (and y W-1))
(shl (and x (add (shl 1 y) -1)) (sub W y)) (and x (shift -1 y)) (shl (shr x y) (sub C y))
(shl (and x (not (shl -1 y))) z) (logic (shift' x z) (shift' y z)) (and (shift C x) D) (shr (mul x C) S)
(shr (mul x P+1) S) (lshr (addsub x y) W-1) (shr (logic x (neg x)) W-1) (lshr (count x) L) (shr (swap x) S)
(swap (shift (swap x) y)) (swap (logic (swap x) y)) (swap (shift x 8*L)) (trunc (shr (swap x) S))
(or (shl x S) (lshr y W-S)) (or|add|xor (shl x y) (lshr x (sub W y))) (funnel x x y) (funnel x 0 y)
(funnel 0 x y) (or (shl x (and z W-1)) (lshr x (and (neg z) W-1)))
(or (shl x z) (lshr (lshr y 1) (xor z W-1))) (select (eqne z 0) x (or (shl x z) (lshr y (sub W z))))
(funnel (op x C) y S) (funnel x y (op z C))
(trunc (or (shl (zext x) (zext y)) (lshr (zext x) (zext (sub W y))))) (funnel (funnel x x S) (funnel x x S) R)
(divrem (mul x y) y) (divrem (mul x C) D) (divrem (shl x S) C) (divrem (shl x z) (shl y z))
(divrem x (shl C y)) (divrem (mul x y) (mul x z)) (divrem (shl x y) (shl x z)) (divrem (mul x C) (mul x D))
(divrem (shl x y) x) (divrem (mul x y) (shl x z)) (divrem (shl C x) (shl D x)) (divrem (divrem x C) D)
(divrem x (select p C D)) (divrem x (select p y 0)) (divrem C (select p x D)) (divrem x (ext p))
(divrem (neg x) C) (divrem (abs x) x) (divrem (add (mul x C) D) C) (divrem x (minmax (shl P y) Q))
(divrem x (lshr P y)) (divrem (add x 1) y) (mul (div x y) y) (mul (div x C) D) (sub x (mul (div x y) y))
(add (mul (div x C) D) (rem x C)) (mul x (shl C y)) (add (rem x C) (mul (rem (div x C) D) C))
(addsub (div x y) (rem x y)) (mul (shr x S) C) (mul x (addsub (shl 1 y) 1)) (mul x (select p 1 -1))
(mul x (ext p)) (mul (and x 1) y) (mul (shr x W-1) y) (mul (abs x) (abs x))
(add (sdiv x P) (sext (ugt (and x MIN+P-1) MIN))) (select (slt (srem x P) 0) (add (srem x P) P) (srem x P))
(op (ext' a) (ext' b)) (op (ext a) C) (op C (ext a)) (op (ext p) (ext q)) (op x (ext p)) (op (ext (op a C)) D)
(trunc (op (ext' x) (ext' y))) (trunc (op (ext x) C)) (trunc (op w C)) (trunc (shr (op (ext x) (ext y)) S))
(trunc (op (op (ext x) C) (ext y))) (trunc (shift (ext x) S)) (trunc (shift C (ext x)))
(trunc (count (ext x))) (ext (op (trunc x) C)) (ext (op (trunc x) (trunc y))) (ext (shr (shl (trunc x) S) S))
(ext (trunc (shr x S))) (op (trunc w) (trunc k)) (shift (trunc (shift w S)) R) (unary (ext a)) (ext (cmp x C))
(ext (eqne (and x P) 0)) (ext (eqne (and x (shl 1 y)) 0)) (ext (andor (cmp x C) (cmp y D)))
(trunc (select p (ext x) C)) (addsub (ext (cmp x y)) (ext (cmp x y)))
(addsub (zext (sgt|ugt x y)) (zext (slt|ult x y))) (op x (ext (cmp x C))) (logic (shr x W-1) (ext (cmp y C)))
(xor (add x (ashr x W-1)) (ashr x W-1)) (sub (xor x (ashr x W-1)) (ashr x W-1)) (select (cmp x y) x y)
(select (cmp x C) x C) (select (cmp x C) x D) (select (cmp x C) D E) (select (cmp x C) y x)
(select (cmp x C) (op x D) E) (select (cmp x C) (op x D) x) (select (eqne x C) (op x y) y)
(select (eqne x C) D (op x y)) (select (eqne x y) (op x z) (op y z)) (select (eqne x y) (op x y) x)
(select (cmp x y) (op x y) C) (select (eqne x 0) 0 (op x y)) (select (eqne x 0) (op y x) y)
(select (eqne x C) (unary x) D) (select (eqne x 0) W (zeros x)) (select (eqne x 0) C (op (zeros x) D))
(select (eqne x 0) W (ext (zeros x))) (select (eqne x 0) W (xor (ctlz (and x (neg x))) W-1))
(select (ugt x 1) (shl 1 (sub W (ctlz (add x -1)))) 1)
(select (cmp (add x C) D) (shl 1 (sub W (ctlz (add x E)))) 1) (select (sorder x 0|1|-1) (neg x) x)
(select (sorder x y) (sub x y) (sub y x)) (select (uorder x y) (sub x y) 0) (select (uorder x C) (add x -C) 0)
(select (uorder (add x y) x) -1 (add x y)) (select (uorder (not x) y) -1 (add x y))
(select (uorder x ~C) -1 (add x C)) (select (sorder x C) (lshr x y) (ashr x y)) (select (cmp x C) (not x) ~C)
(select (eqne (and x P) 0) y (logic y Q)) (select (eqne (and x P) 0) C D)
(select (eqne (and x P) 0) x (logic x P)) (select (eqne (and x C) 0) (bin y D) y)
(select (slt x 0) (logic y P) y) (select (bit x) (bin y P) y) (select (eqne (and x M) 0) x (and (add x M) ~M))
(select (eqne (and x y) 0) (and (lshr x z) 1) 1) (select (eqne (logic x y) 0|-1) (logic x y) (logic x y))
(select (eqne (and x C) 0) 0 (shl x S)) (select p (op' x y) (op' x z)) (select p (op' x z) (op' y z))
(select p (op x y) x) (select p (op x C) x) (select p (unary' x) (unary' y)) (select p (ext' a) (ext' b))
(select p (ext a) C) (select (cmp a C) (ext a) D) (select p (add x y) (sub x z)) (select p (select q x y) y)
(select p x (select q x y)) (select p (select p x y) z) (select (andor p q) (select p x y) z)
(select p (select q x y) (select q y x)) (select (freeze (eqne x y)) x y)
(select (cmp x C) (select (cmp x D) E x) C) (select (ult (add x C) D) x (select (slt x E) y z))
(select (eqne x y) 0 (select (order x y) -1 1)) (select (order x y) -1 (zext (ne x y)))
(select (cmp x C) (minmax x D) E) (op (select p C D) E) (op (select p x C) D)
(op (select p x y) (select p z C)) (op (select p x C) (ext p)) (op (select (cmp x C) x D) E)
(unary (select p x C)) (op (select p x C) x) (op C (select p D x)) (minmax (minmax x C) D)
(minmax (minmax x y) (minmax x z)) (minmax (add x C) D) (minmax (not x) (not y)) (addsub (minmax x y) x)
(op (minmax x y) (minmax x y)) (sub (add x y) (minmax x y)) (add (minmax x C) -C) (minmax (op' x y) (op' x z))
(trunc (smax (smin (addsub (sext x) (sext y)) [1<<W//2-1]-1) -[1<<W//2-1])) (add (umin x (not y)) y)
(sat (sat x C) D) (abs (op x y)) (abs (select p x (neg x))) (count (op x y)) (count (shift C x))
(count (logic x (neg x))) (ctpop (and (not x) (add x -1))) (op (count x) C) (addsub (ctpop x) (ctpop y))
(value (checked' x C)) (value (checked' (op x C) D))
(select (flag (checked' x y)) -1|0|MIN (value (checked' x y)))
(select (flag (checked' x y)) (select (sorder x|y 0|-1|1) MIN MAX) (value (checked' x y)))
(value (checked (ext a) (ext b))) (freeze (op x C)) (op (freeze (op x C)) x) (freeze (select p (op x C) D))
(freeze (unary x)) (threeway x y) (seq (use (op' x y)) (again (op' x y))) (op (op' x y) (op' y x))
(seq (use (add x y)) (add (add x z) y)) (seq (use (mul x y)) (mul (add x 1) y))
(seq (use (add x (mul y C))) (add x (mul y D))) (assume (cmp x C) (op x D)) (funnel x x (op C y))
(funnel x x (unary y)) (select (cmp x C) (shl 1 (sub W (ctlz (op x D)))) 1)
(select (cmp x C) (shl 1 (sub W (ctlz (op D x)))) 1) (trunc (funnel (select p C D) (op x E) S))
(cmp (funnel' x x z) (funnel y y (op z C))) (eqne (funnel' x x y) (funnel' z z (ext a))) (shift C (ext a))
(op (select p C (freeze (op (ext p) x))) (freeze (op (ext p) x)))
(op (freeze x) (select (eqne (freeze x) C) y x)) (assume (cmp x y) (op x y))
(assume (eqne (op x C) D) (op x E)) (assume (andor p q) (select p x y))

(cmp (op x C) D) (cmp (op C x) D) (cmp (bin x C) D) (cmp (op x y) x) (cmp (op x y) y) (cmp (op x C) x)
(cmp (op x y) C) (cmp (op x y) 0) (cmp (op' x z) (op' y z)) (cmp (op' z x) (op' z y))
(cmp (op' x C) (op' y C)) (cmp (op' x C) (op' y D)) (cmp (op x C) (op x D)) (cmp (op x y) (op x y))
(cmp (op x C) y) (cmp (unary x) C) (cmp (unary x) x) (cmp (unary' x) (unary' y)) (cmp (op (op x C) D) E)
(cmp (and (shift x S) C) D) (cmp (and (shift x y) C) 0) (eqne (and (shift C y) x) 0)
(eqne (and (shift x y) (shift z (sub C y))) 0) (cmp (shift (shift x y) y) x) (cmp (shr (shl x S) S) x)
(cmp (and x M) x) (cmp (and x (lshr -1 y)) x) (cmp (and x (not (shl -1 y))) x) (cmp (shl 1 y) x)
(cmp (add (shl 1 y) -1) x) (cmp (and x (add x -1)) 0) (cmp (xor x (add x -1)) x) (cmp (and x (neg x)) x)
(cmp (xor x (ashr x S)) C) (cmp (logic x C) D) (cmp (ext a) C) (cmp (ext a) (ext b)) (cmp (ext p) x)
(cmp (addsub (ext p) (ext q)) C) (cmp (trunc x) C) (cmp (trunc x) (trunc y)) (cmp (trunc (op x C)) D)
(cmp (trunc x) a) (cmp (trunc w) (ext a)) (cmp (ext (trunc x)) x) (cmp (op (ext a) C) D)
(cmp (arith (ext' x) (ext' y)) C) (ugt (mul (zext x) (zext y)) [1<<W//2]-1)
(ugt (add (add (sext a) (sext b)) 1<<N-1) [1<<N]-1)
(seq (use (and (mul (zext a) (zext b)) C)) (uorder (mul (zext a) (zext b)) 1<<N)) (eqne (div (mul x y) x) y)
(uorder (udiv -1 x) y) (andor (eqne x 0) (flag (checked x y))) (flag (checked x C))
(flag (checked (op x C) D)) (cmp (value (checked x y)) x)
(logic (flag (checked' x y)) (cmp (value (checked' x y)) C)) (cmp (select p x C) D) (cmp (select p C D) x)
(cmp (select (cmp x C) y D) E) (cmp (select p x y) (select p z C)) (cmp (minmax x y) z) (cmp (threeway x y) C)
(cmp (funnel x x y) C) (cmp (funnel x y S) 0) (cmp (select (eqne x y) C (select (order x y) D E)) 0|1|C)
(eqne (or (xor x y) (xor z C)) 0) (bit (op x C)) (bit (shift C x)) (andor (cmp x C) (cmp x D))
(andor (cmp x y) (cmp x y)) (andor (cmp' x C) (cmp' y C)) (andor (cmp (add x C) D) (cmp x E))
(andor (cmp x C) (cmp x y)) (andor (eqne x C) (cmp (op x D) y)) (andor (eqne x 0|-1|MIN|MAX) (order x y))
(andor (sorder x 0|-1) (order x y)) (andor (eqne' x 0|-1) (eqne' y 0|-1))
(andor (sorder x 0|-1) (sorder y 0|-1)) (andor (cmp (op x y) C) (cmp x y))
(andor (eqne (and x C) 0|C|E) (eqne (and x D) 0|D|E)) (andor (eqne' (and x y) 0) (eqne' (and x z) 0))
(andor (cmp (and x C) D) (cmp x E)) (andor (eqne' (and x y) y) (eqne' (and x z) z))
(andor (eqne' (and x (shl 1 y)) 0) (eqne' (and x (shl 1 z)) 0)) (andor (eqne x 0) (cmp (ctpop x) 1|2))
(andor (eqne (addsub x y) 0) (uorder (addsub x y) x)) (andor (cmp (trunc x) C) (cmp x D))
(andor (eqne' (trunc x) (trunc y)) (eqne' (trunc (lshr x N)) (trunc (lshr y N))))
(andor (sgt x -1) (ult (add x P) 2*P)) (andor (andor p (cmp x C)) (cmp x D))
(andor (cmp x C) (andor (cmp x D) p)) (xor (cmp x C) (cmp x D)) (xor (cmp x y) (cmp x y))
(xor (sorder x 0|-1) (sorder y 0|-1)) (andor (andor p q) (not p)) (andor (not p) (not q))
(not (andor p (cmp x y))) (andor (andor p q) (andor p (cmp x y)))
(andor (andor p q) (andor (not p) (cmp x y))) (select p q (not q)) (select p (andor p q) q)
(select (cmp x C) (cmp x D) p) (select (eqne x y) (cmp x z) (cmp y z)) (andor (xor p q) p) (cmp p q) (op p q)
(cmp (op p q) p) (freeze (cmp (op x C) D)) (assume (cmp x y) (cmp (op x C) y))
(assume (cmp (op x C) D) (cmp x E))
"""

_FLOATS = """
(fop (fop f C) D) (fop C (fop f D)) (fop (fop f g) f) (fop (fop f g) (fop f h)) (fop (funary f) g)
(fop f (funary g)) (fop (funary' f) (funary' g)) (fop (funary f) f) (fop (funary f) C) (fop C (funary f))
(funary (fop f g)) (funary (fop f C)) (funary (fop C f)) (funary (funary f)) (fop f f) (fop f 0|-0.0|1|-1|INF)
(fop 0|-0.0|1 f) (fbin (fbin (fneg f) g) h) (fneg (select p (fneg f) g)) (funary (select p f C))
(funary (select p (fneg f) f)) (fop (select p C D) E) (fop (select p f C) g)
(fop (select p f C) (select p g D)) (fmul f (select p 1|-1|0 1|-1|0)) (fmul f (itofp p))
(fop (fminmax f g) (fminmax f g)) (select (fcmp f g) f g) (select (fcmp f C) f C) (select (fcmp f C) f D)
(select (fcmp f 0|-0.0) (fneg f) f) (select (fcmp f 0|-0.0) f (fsub 0|-0.0 f)) (select (fcmp f C) (fop f D) E)
(select (feqne f 0|1|-0.0) (fop g f) g) (select (fcmp f g) (fneg f) (fneg g))
(select (fcmp f 0) (funary f) f|C) (select (fcmp f C) (select (fcmp f D) f D) C) (select p (fop f g) f)
(select p (fop' f g) (fop' f h)) (select p (funary' f) (funary' g)) (select p (fop f C) f)
(select (sorder (asint f) 0|-1) C -C) (select (sorder (asint f) 0|-1) (fneg f) f)
(select (fcmp f g) (fop f g) C) (copysign f (funary g)) (copysign C (copysign f g)) (copysign f (fop g h))
(fdiv f (fabs f)) (fminmax (fminmax f C) D) (fop (itofp' x) (itofp' y)) (fop (itofp x) C)
(fop (itofp (op x C)) (itofp y)) (funary (itofp x)) (itofp (ext a)) (itofp (fptoi f))
(fcast (fop (fcast f) (fcast g))) (fcast (fop (fcast f) C)) (fcast (funary (fcast f))) (fcast (fcast f))
(fcast (itofp x)) (fcast (select p (fcast f) e)) (fop (fcast e) C) (asfloat (logic (asint f) MIN|MAX|C))
(asfloat (select p (asint f) C)) (asfloat (or (and (asint f) MAX) (and (asint g) MIN))) (freeze (fop f g))
(assume (fcmp f C) (funary f)) (fptoi (itofp x)) (fptoi (fop (itofp x) C)) (fptoi (fop (itofp' x) (itofp' y)))
(fptoi (funary f)) (op (asint (funary f)) C) (select (fcmp f C) (fptoi f) D) (shr (asint (fop f g)) W-1)
(fcmp (funary f) C) (fcmp (fop f C) D) (fcmp (fop C f) 0) (fcmp (fop f g) 0) (fcmp (fop f g) f)
(fcmp (funary f) f) (fcmp f f) (fcmp (funary' f) (funary' g)) (fcmp (itofp x) C) (fcmp (itofp x) (itofp y))
(fcmp (fcast f) C) (fcmp (fcast f) (fcast g)) (fcmp (select p f C) D) (fcmp (fabs f) INF)
(fcmp (fop (funary f) (funary g)) 0|INF) (fcmp (fop (itofp x) (funary g)) 0) (andor (fcmp f g) (fcmp f g))
(andor (fcmp f C) (fcmp f D)) (andor (ford|funo f 0) (ford|funo g 0)) (andor (fcmp f C) (fcmp f -C))
(andor (ford|funo f 0) (fcmp (fabs f) C)) (andor (ford|funo f 0) (fcmp f g)) (logic (isclass f) (fcmp f C))
(not (fcmp f g)) (isclass (funary f)) (isclass (fop f C)) (cmp (asint (itofp x)) 0|-1|1)
(cmp (asint (fcast f)) 0|-1) (cmp (asint (funary f)) C)
"""

_VECTORS = """
(shuffle u v) (shuffle (shuffle u v) u) (shuffle (permute u) (permute v)) (permute (permute u))
(permute (op u C)) (permute (op u v)) (permute (op C u)) (op (permute' u) (permute' v)) (op (permute u) C)
(op C (permute u)) (unary (permute u)) (blend (op u C) u) (blend (op C u) u) (blend (op' u C) (op' v D))
(blend (op u C) (op u D)) (blend (op' C u) (op' D v)) (blend (unary u) u) (blend (blend u v) u)
(op (blend u v) (blend v u)) (shuffle (op' u v) (op' u C)) (shuffle (op' u C) (op' v D))
(shuffle (unary' u) (unary' v)) (shuffle (ext' u) (ext' v)) (shuffle (insert u s) v) (shuffle (insert C s) D)
(shuffle u C) (op (splat s) (splat t)) (op (splat s) C) (op (op (splat s) u) (splat t)) (splat (op s C))
(op (reverse u) (reverse v)) (op (reverse u) (splat s)) (select (cmp u v) (reverse u) (reverse v))
(select C u v) (select (cmp u C) (blend u v) u) (select (permute' (cmp u C)) (permute' u) (permute' v))
(select (splat p) u v) (select (cmp u C) (op u v) v) (select (eqne u C) u v) (select (eqne u C) (permute u) v)
(select (eqne u v) (permute u) (permute v)) (permute (select (cmp u v) u C)) (select p (insert u s) u)
(insert (insert u s) t) (insert (insert C s) D) (insert u (extract v))
(insert (insert u (extract v)) (extract v)) (insert (permute u) (extract u)) (insert u (unary (extract v)))
(insert (op u v) (op s t)) (insert (ext u) (ext s)) (insert (splat s) s) (insert (blend u C) D)
(op (insert C s) (insert D t)) (op (insert C s) D) (cmp (insert C s) D) (insert u s x)
(insert (insert u s x) t y) (trunc (insert C s)) (extract (op u v)) (extract (op u C)) (extract (op C u) x)
(extract (op u C) x) (extract (shuffle u v)) (extract (insert u s) x) (extract (insert u s x) y)
(extract (unary u)) (extract (cmp u C)) (extract (ext u)) (extract (select (cmp u C) u v))
(extract (splat s) x) (op (extract u) (extract v)) (op (extract u) (again (extract u)))
(cmp (extract u) (extract v)) (andor (cmp' (extract u) C) (cmp' (again (extract u)) D)) (extract (regroup u))
(extract (regroup x)) (trunc (extract u)) (trunc (shr (regroup u) S)) (regroup (permute u))
(permute (regroup u)) (regroup (op (regroup u) C)) (regroup (insert u s)) (regroup (select p (regroup u) C))
(cmp (regroup (cmp u v)) 0|-1) (cmp (regroup (splat s)) C) (regroup (logic (regroup (sext (cmp u v))) C))
(or (and u (sext (cmp u v))) (and v (not (sext (cmp u v))))) (or (and u C) (and v ~C))
(cmp (permute' u) (permute' v)) (cmp (permute u) C) (reduce u) (reduce (permute u)) (reduce (ext (cmp u v)))
(reduce (cmp u C)) (reduce (splat s)) (op (reduce' u) (reduce' v)) (cmp (reduce (op u C)) D)
(freeze (shuffle u v)) (freeze (insert u s)) (lanewise (op' s t)) (lanewise (op (op s C) t))
(lanewise (select (cmp s t) s C)) (lanewise (unary s))
(andor' (andor' (andor' (cmp' (lane 0 u) C) (cmp' (lane 1 u) D)) (cmp' (lane 2 u) E)) (cmp' (lane 3 u) C))
(op' (op' (op' (lane 0 u) (lane 1 u)) (lane 2 u)) (lane 3 u))
"""

_BRANCHES = """
(if (cmp x C) (if (andor (cmp y D) (again (cmp x C))) z E) E) (if (cmp x y) (threeway x y) C)
(if (cmp x C) (threeway D x) E) (if (cmp x C) (minmax x D) E) (if (cmp x y) (sat x y) C) (if 0|1 (op x y) z)
(if (cmp x C) (if (cmp (op y D) E) x z) z) (if p (divrem x y) (if q (divrem y x) C)) (if (cmp x C) (op x D) E)
(if (cmp x y) (op x y) C) (if (cmp x C) (cmp x D) p) (if (cmp x y) (cmp (op x C) y) p) (if p x y)
(if (cmp (op x C) D) (op x E) y) (if (andor (cmp x C) (cmp y D)) (op x y) E)
(if (andor p (cmp x C)) (cmp x D) q) (if (cmp x C) (ext x) D) (if (cmp x C) (unary x) D)
(if (cmp x C) (trunc x) D) (if (cmp (trunc x) C) (op x D) E) (if (eqne x C) C x)
(if (cmp x C) (value (checked x D)) E) (if (cmp x C) (flag (checked x D)) p)
(if (flag (checked' x C)) D (op x E)) (if p (op' x y) (op' x z)) (if p (op' x C) (op' y C))
(if p (op' x y) (again (op' x y))) (if p (ext' a) (ext' b)) (if p (unary' x) (unary' y))
(if p (cmp' x C) (cmp' y C)) (if p (seq (use (op' x y)) x) (seq (use (again (op' x y))) y))
(op (if p (op' x y) C) (again (op' x y))) (op (if p C D) E) (op (if p x C) D) (op C (if p x D))
(op (if p x C) (if p D y)) (op (if p C D) x) (cmp (if p x C) D) (unary (if p x C)) (trunc (if p (ext x) C))
(select (if p 1 q) x y) (select p (if p x y) z) (freeze (if p (op x C) D)) (if p (if q x y) y)
(if p x (if q x y)) (if p (if (cmp (op x C) y) z D) D) (if (cmp x C) (if (cmp x D) y z) z)
(if p (if q x y) (if q y x)) (if (cmp x y) (if (cmp y z) (cmp x z) p) q)
(if (cmp x y) (if (cmp y C) (cmp (op x D) E) p) q) (if (cmp (op x y) z) (cmp x z) p)
(if (if p 1 (cmp x C)) y z) (if (cmp (if p C x) D) (seq (use x) y) z) (if (select p q 0|1) x y)
(if (cmp (select p C x) D) (seq (use y) y) z) (if (xor (if p 1 q) (cmp x C)) (seq (use x) y) z)
(if (freeze (cmp x C)) (op x D) y) (if (cmp x C) never (op x D)) (seq (if p (use x) 0) (if p|q (use y) 0) x)
(seq (if (cmp x C) (use x) 0) (if (cmp x D) (use y) 0) x) (if (eqne x y) (op x z) (op y z))
(if (either (eq x C) (either (eq x D) (eq x E))) (seq (use x) y) z)
(if (andor (eqne x C) (andor p (eqne x D))) (seq (use x) y) z) (switch x C D E) (switch x y C D E 0)
(switch x never C D E) (switch x y z z) (switch x y z z z) (switch x x C x) (switch (op x C) y D E)
(switch (ext a) C D E) (switch (trunc x) y z C) (switch (select p C x) y z D) (switch (if p C x) y z D)
(switch x (cmp x C) p q) (switch x C (op x D) (op x E)) (cmp (switch x C D E 1 2) D)
(switch (and x 3) C D E 0 1) (switch x C C+D C+2*D C+3*D C+4*D) (switch x (switch x y C D) z E)
(if (cmp x C) (switch x y D E) z) (switch (threeway x y) z C D) (switch (shl x L) y C D E 1)
(if (fcmp f C) (funary f) g) (if (feqne f g) f g) (if (feqne f C) (fop f g) g) (if p (fop' f g) (fop' f h))
(fop (if p f C) D)
"""

# (loop START NEXT FIRST UPDATE CONDITION) has a counter and an accumulator.
_LOOPS = """
(loop C (addsub i L) x (ext (op (ext i) (again (ext i)))) 0|p) (loop C D x (op r (op i E)) (cmp i|j y))
(loop C (addsub i L) D (add r E) (cmp j (minmax i x)))
(loop C (addsub i D) x (seq (use (minmax i E)) r) (cmp j y))
(loop C (sub i D) x (if (cmp i E) (seq (use r) y) r) (eqne j z))
(loop x (op i y) z (freeze r) (cmp (freeze j) C)) (loop C (add i 1) x (op r i) (cmp j D))
(loop 0 (add i 1) x (op r y) (cmp j z)) (loop x (addsub i L) C (op r D) (cmp i|j y))
(loop x (op i C) y (op r i) (cmp i|j D)) (loop C (add i D) E (arith r i) (cmp i|j x))
(loop 0 (add i 1) C (op r (op i D)) (ult j L)) (loop x (add i -1) y (op r (ext (cmp i C))) (cmp i|j 0))
(loop C (add i L) x (select (cmp i D) r y) (cmp j z)) (loop 0 (add i 1) x (op (op r y) z) (ult j L))
(loop 0 (add i 1) x (op r (op (op i y) z)) (ult j L)) (loop C (add i 1) x (op (op i D) E) (cmp j y))
(loop x (add i 1) C (if (cmp (op i y) D) (op r E) r) (cmp j z))
(loop 0 (add i 1) x (if p (op r y) (op r C)) (cmp j z))
(loop 0 (add i 1) x (if (cmp i y) (seq (use i) r) (op y z)) (ult j L))
(loop a (add i 1) x (op r (ext i)) (cmp j b)) (loop a (addsub i C) x (op r (ext (op i b))) (cmp (ext j) y))
(loop x (shift i 1) 0 (add r 1) (eqne i|j 0)) (loop x (and i (add i -1)) 0 (add r 1) (ne j 0))
(loop x (shl i 1) C (add r 1) (eqne (and i P) 0))
(loop x (add i C) y (seq (use (cmp i D)) i) (andor (cmp j y) (cmp j z)))
(loop C (add i D) x (divrem i E) (cmp j y)) (loop x (add i y) C (minmax r i) (cmp (op j D) z))
(cmp (loop C (op i D) x i (cmp j y)) E) (if (cmp x y) (loop x (add i L) C (op r i) (cmp j y)) D)
(loop 0 (add i 1) x (loop 0 (add i 1) r (op r i) (ult j L)) (ult j 2))
(loop 0 (add i 1) x (seq (store y (gep m i)) r) (ult j L)) (loop 0 (add i 1) x (op r (load m)) (cmp j y))
(loop 0 (add i 1) x (seq (store (load (gep n i)) (gep m i)) r) (ult j L))
(loop 0 (add i 1) x (seq (if p (store (op (load m) i) m) 0) r) (ult j L))
"""

_MEMORY = """
(select (eqne m 0|n) (load m) C) (select (eqne m n) (gep m x) n) (if (eqne m n) (load m) C)
(seq (store x m) (load m)) (seq (store x m) (store y n) (load m)) (seq (store x m) (load (cast m)))
(seq (store x m) (store y (cast m)) (load m)) (seq (store x (gep m C)) (store y (gep m z)) (load (gep m C)))
(seq (store x (gep m y)) (store C (gep m (op y D))) (load (gep m y)))
(seq (store x (gep m (ext a))) (store C (gep m (ext (op a L)))) (load (gep m (ext a))))
(seq (store x m) (load (gep (cast m) L))) (op (load m) (again (load m))) (seq (use (load m)) (load (cast m)))
(seq (use (load m)) (again (load m))) (seq (store (load m) n) (store x m) (load n)) (load (select p m n))
(select p (load m) (load n)) (if p (load m) (load n)) (if p (load m) x) (load (if p m (gep m L)))
(op (if p (load m) x) (again (load m))) (seq (if p (store x m) (store y m)) (load m))
(seq (store x m) (if p (store y m) 0) x) (seq (if p (store x m) 0) (if q (store y m) 0) x)
(seq (store x (gep slot L)) (load (gep slot y))) (seq (store x slot) (load (gep (cast slot) L)))
(load (select p slot (gep slot L))) (seq (store u (cast slot)) (load (gep slot L)))
(seq (store x (gep (cast slot) L)) (load slot)) (seq (if p (store x slot) 0) (load slot))
(seq (memset m a) (load (gep m L))) (seq (memset m C) (store x (gep m L)) x)
(seq (store x (gep m L)) (memset m C) x) (seq (memset m C) (memset (gep m L) D) x) (seq (copy n m) (load n))
(seq (copy slot m) (store x m) (copy n slot) x) (seq (memset m C) (copy n m) x)
(seq (copy m table) (load (gep m L))) (seq (copy slot m) (store x (gep slot L)) (copy m slot) x)
(seq (copy (gep m L) m) (copy n (gep m L)) x) (seq (memset m C) (copy m n) x)
(seq (store 0|C m) (store 0|C (gep m 1)) (store 0|C (gep m 2)) (store 0|C (gep m 3)) x)
(seq (store (trunc w) m) (store (trunc (lshr w W//2)) (gep m 1)) x)
(or (zext (load m)) (shl (zext (load (gep m 1))) W//2))
(andor (eq (load m) (load n)) (eq (load (gep m 1)) (load (gep n 1)))) (cmp (load (gep table x)) C)
(cmp (and (load (gep table x)) C) D) (load (gep (cast table) L)) (load (gep table (op x C)))
(load (gep (cast table) x)) (cmp (gep m x) m) (cmp (gep m x) (gep m y)) (cmp (gep (gep m x) L) (gep m y))
(cmp (gep m x) (gep n x)) (eqne (gep m x) 0) (cmp (gep m C) (gep m D)) (sub (address (gep m x)) (address m))
(sub (address (gep m x)) (address (gep m y))) (sub (address m) (address (gep (gep m x) y))) (gep (gep m x) y)
(gep (gep m C) D) (gep (gep m x) C) (gep (gep m C) x) (gep m (op x C)) (gep m (add x y))
(gep m (ext (add x C))) (gep (cast (gep m x)) y) (select p (gep m x) m) (select p (gep m x) (gep m y))
(if p (gep m x) (gep m y)) (gep (select p m n) C) (gep m (select p C D)) (gep (if p (gep m x) (gep m y)) C)
(seq (use (load (gep m x))) (again (gep m x))) (extract (load (vectors m)) x)
(seq (store (insert (load (vectors m)) s x) (vectors m)) x) (insert u (load m)) (permute (load (vectors m)))
(seq (store u (vectors m)) (load (gep m L)))
"""

THEMES = {
    "integers": _INTEGERS,
    "floats": _FLOATS,
    "vectors": _VECTORS,
    "branches": _BRANCHES,
    "loops": _LOOPS,
    "memory": _MEMORY,
}
LEAVES = {
    **dict.fromkeys("xyz", "main"), **dict.fromkeys("ab", "narrow"), **dict.fromkeys("wk", "wide"),
    **dict.fromkeys("pq", "condition"), **dict.fromkeys("fgh", "float"), "e": "other float",
    **dict.fromkeys("uv", "vector"), **dict.fromkeys("st", "element"), **dict.fromkeys("mn", "pointer"),
}  # fmt: skip
_RESULTS = {
    **dict.fromkeys(("cmp", "eqne", "order", "uorder", "sorder", *INTEGER_PREDICATES), "condition"),
    **dict.fromkeys(("fcmp", "feqne", "isclass", "bit", "flag", "andor"), "condition"),
    **dict.fromkeys(("itofp", "asfloat", "fcast"), "float"),
    **dict.fromkeys(("ext", "zext", "sext", "trunc", "fptoi", "asint", "load", "address", "loop"), "main"),
    **dict.fromkeys(("extract", "lane", "reduce"), "element"),
    **dict.fromkeys(("splat", "lanewise", "insert"), "vector"),
}


def _parsed(text: str) -> list[Tree]:
    stack: list[list[Tree]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            stack.append([])
        else:
            finished = tuple(stack.pop()) if token == ")" else token
            stack[-1].append(finished)
    return stack[0]


def sort_of(tree: Tree) -> str:
    """Roughly what it gives, as in `LEAVES`. It is empty for a constant."""
    if isinstance(tree, str):
        return LEAVES.get(tree, "")
    operator, *operands = tree
    name = str(operator).rstrip("'")
    operands = operands[-1:] if name in ("seq", "assume") else operands[name in ("select", "if", "switch") :]
    return _RESULTS.get(name) or next(filter(None, map(sort_of, operands)), "main")


@cache
def idioms(theme: str = "", sort: str = "") -> list[Tree]:
    """With no theme, the small ones."""
    return [each for each in _parsed(THEMES.get(theme, _SMALL)) if sort in ("", sort_of(each))]
