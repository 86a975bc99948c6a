"""Abstract interpretation: what an expression may evaluate to, and what a call may run."""
