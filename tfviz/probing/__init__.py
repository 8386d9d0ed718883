"""Small experiments on ops: isolate one, group like ones, vary one, and reduce a module."""
