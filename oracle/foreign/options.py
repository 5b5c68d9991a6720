"""Options that send a compiler down other paths, and that must not change what a program does.

They run nothing and write no file, so a finding that has only these needs no trust.
"""

_LLVM = """
-slp-threshold=-100 -slp-threshold=-100 -slp-threshold=-4 -slp-vectorize-hor-store -slp-min-reg-size=32
-force-vector-width=2 -force-vector-width=4 -force-vector-width=16 -force-vector-interleave=2
-vectorizer-maximize-bandwidth -prefer-predicate-over-epilogue=predicate-else-scalar-epilogue
-enable-masked-interleaved-mem-accesses -epilogue-vectorization-force-VF=2 -unroll-runtime-multi-exit
-unroll-force-peel-count=1 -inline-threshold=0 -replexitval=always -phi-node-folding-threshold=20
-enable-gvn-hoist -enable-gvn-sink -enable-newgvn -enable-loopinterchange -enable-loop-flatten
-enable-dfa-jump-thread -enable-constraint-elimination -attributor-enable=all
-fast-isel -regalloc=basic -enable-ipra -enable-machine-outliner -x86-early-ifcvt -x86-cmov-converter=false
-pre-RA-sched=list-burr -pre-RA-sched=list-ilp -post-RA-scheduler -enable-post-misched -disable-cgp
-combiner-global-alias-analysis -tail-dup-size=20 -disable-lsr
"""
_C = """
-Os -ftree-vectorize -ftree-vectorize -fno-vect-cost-model -fno-vect-cost-model -mprefer-vector-width=512
-funroll-loops -fno-inline -fipa-pta -ftracer -fgcse-sm -fgcse-las -frename-registers -fmodulo-sched
-flive-range-shrinkage -fno-tree-ter -fno-tree-forwprop -fno-tree-ccp -fno-tree-fre -fno-tree-dominator-opts
-fno-tree-sra -fno-trapping-math -fno-math-errno -fwrapv
"""
_CRANELIFT = """
enable_alias_analysis=false enable_nan_canonicalization=true enable_verifier=true regalloc_checker=true
regalloc_algorithm=single_pass
"""
OPTIONS = {"llvm": _LLVM.split(), "cc": _C.split(), "wasmtime": _CRANELIFT.split()}


def are_harmless(engine: str, options: str) -> bool:
    return all(each in OPTIONS.get(engine, ()) for each in options.split())
