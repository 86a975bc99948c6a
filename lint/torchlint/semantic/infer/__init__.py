"""Works out what an expression may evaluate to."""
