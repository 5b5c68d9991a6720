"""The functions of the C and C++ libraries whose meanings LLVM knows, and whose calls it may so rewrite."""

import re

KNOWN_TO_LLVM = re.compile(
    r"""_*(isoc\d+_)?(
      v?(f|s|sn|as|d)?i?(print|scan)f | f?(put|get)(s|c|char) | ungetc | perror | rewind | clearerr | setv?buf
    | f(read|write|d?open|close|flush|seeko?|tello?|eof|error|ileno|[gs]etpos|(un|try)?lockfile)
    | p?(read|write|open|close) | [fl]?stat(vfs)? | access | l?ch(mod|own) | (mk|rm|open|close)dir | unlink
    | remove | rename | re(adlink|alpath) | tmpfile | system | fork | exec[lv][pPe]*
    | u?times? | uname | (hton|ntoh)[ls] | qsort | l{0,2}abs | f(fs|ls)l{0,2}
    | is(digit|ascii) | toascii | atomic_(load|store) | get(env|timeofday|pwnam) | mktime
    | st[rp][nl]?(cpy|cat|len|dup|(case)?cmp) | str(r?chr|c?spn|pbrk|str|coll|xfrm|tok(_r)?|to(u?ll?|l?d|f))
    | mem([pc]?cpy|move|set(_pattern\d+)?|r?chr|cmp|align) | b(copy|zero|cmp) | wcs[a-z]+ | ato(i|l|ll|f)
    | (vec_)?((m|c|re|p?v|aligned_)alloc(f|array)?|free) | posix_memalign | size_returning_new\w*
    | exit | Exit | abort | atexit | cxa_\w+ | Z(n[wa]|d[la])\w+ | \w*rust_\w+ | kmpc_\w+
    | ( a?(sin|cos|tan)h? | atan2 | sincos | (sin|cos)pi | exp(2|10|m1)? | i?log(2|10|1p|b)? | pow
      | fmod | fdim | c?f?abs | fm(in|ax)(imum_num)? | l{0,2}round(even)? | ceil | floor | trunc | l{0,2}rint
      | nearbyint | copysign | ldexp | scalbl?n | frexp | modf | hypot | erf | tgamma | rem(ainder|quo) | nan
      | sqrt | cbrt | next(after|toward) )[fl]?
    )(64|_chk|_unlocked|_finite)?""",
    re.VERBOSE,
)
