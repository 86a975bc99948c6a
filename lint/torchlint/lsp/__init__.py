"""The language server. Its own process only talks to the editor: a worker process runs `jobs`."""
