# torchlint starts its own workers, so pre-commit need not split the files among processes.
- id: torchlint
  name: torchlint
  description: Find bugs in PyTorch model code
  entry: torchlint check --force-exclude
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true

- id: torchlint-fix
  name: torchlint (fix)
  description: Find bugs in PyTorch model code, and repair those that have a safe fix
  entry: torchlint check --force-exclude --fix
  language: python
  types_or: [python, pyi, jupyter]
  require_serial: true
