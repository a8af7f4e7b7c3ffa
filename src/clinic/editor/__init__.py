"""`clinic lsp`: `check` as a language server."""
