"""What imports torch and runs the user's model: in a process of its own, or in a test's through `in_process`.

It may run in an environment without torchlint, where `probe` is loaded under another name. So it imports only the
standard library, torch, and by relative imports its own files, `records` and `frames`.
"""
