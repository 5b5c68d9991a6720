"""The part of `opt` that llvmlite can do, as a program, so that a crash in LLVM ends only that.

It takes `-passes=` and `-opt-bisect-limit=`, and turns standard input into standard output.
"""

import re
import sys

from assay.bridges.llvm.read.load import llvmlite, parsed_by_llvm

LEVEL = re.compile(r"default<O([0-3])>")
# By their names in `opt`. llvmlite offers no others, but a level runs them all.
PASSES = {
    "adce": "aggressive_dce",
    "aggressive-instcombine": "aggressive_instcombine",
    "always-inline": "always_inliner",
    "argpromotion": "argument_promotion",
    "break-crit-edges": "break_critical_edges",
    "constmerge": "constant_merge",
    "dce": "dead_code_elimination",
    "deadargelim": "dead_arg_elimination",
    "dse": "dead_store_elimination",
    "function-attrs": "post_order_function_attributes",
    "globaldce": "global_dead_code_eliminate",
    "globalopt": "global_opt",
    "instcombine": "instruction_combine",
    "ipsccp": "ipsccp",
    "jump-threading": "jump_threading",
    "lcssa": "lcssa",
    "loop-deletion": "loop_deletion",
    "loop-reduce": "loop_strength_reduce",
    "loop-rotate": "loop_rotate",
    "loop-simplify": "loop_simplify",
    "loop-unroll": "loop_unroll",
    "lower-switch": "lower_switch",
    "memcpyopt": "mem_copy_opt",
    "mergereturn": "unify_function_exit_nodes",
    "newgvn": "new_gvn",
    "reassociate": "reassociate",
    "reg2mem": "register_to_memory",
    "sccp": "sccp",
    "simplifycfg": "simplify_cfg",
    "sink": "sinking",
    "sroa": "sroa",
    "tailcallelim": "tail_call_elimination",
}


def main() -> None:
    binding = llvmlite()
    settings = dict(each.split("=", 1) for each in sys.argv[1:] if "=" in each)
    if "-opt-bisect-limit" in settings:
        binding.set_option("opt", f"-opt-bisect-limit={settings['-opt-bisect-limit']}")
    binding.initialize_all_targets()
    module = parsed_by_llvm(sys.stdin.buffer.read().decode())
    machine = binding.Target.from_triple(
        module.triple or binding.get_default_triple()
    ).create_target_machine()
    for name in settings["-passes"].split(","):
        level = LEVEL.fullmatch(name)
        tuning = binding.create_pipeline_tuning_options(speed_level=int(level[1]) if level else 2)
        builder = binding.create_pass_builder(machine, tuning)
        manager = builder.getModulePassManager() if level else binding.create_new_module_pass_manager()
        if not level:
            getattr(manager, f"add_{PASSES[name]}_pass")()
        manager.run(module, builder)
    sys.stdout.buffer.write(str(module).encode())


if __name__ == "__main__":
    main()
