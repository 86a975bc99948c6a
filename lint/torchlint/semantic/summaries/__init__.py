"""What a function or class does, as its callers see it, in whichever file it stands."""
