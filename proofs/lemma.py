def instances(algebra, solver, queries):
    return []
