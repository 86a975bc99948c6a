"""What the code means: the general analyses, on which every rule stands.

Each layer imports only those below it.

    model        the facade that rules ask
    summaries    what a function or class does, for its callers
    dataflow     where a value comes from, and where it goes
    infer        what a value is, and what a call runs
    resolve      what a name or class refers to, across files
    index        scopes, control flow, use-def chains and conditions, within a file
"""
