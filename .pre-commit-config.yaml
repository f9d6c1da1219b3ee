# The hooks call tools/lint, which fetches the versions that CI uses.
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: lint
        name: clang-format, ruff and mypy
        entry: tools/lint --no-tidy
        language: script
        pass_filenames: false
        stages: [pre-commit]
      - id: tidy
        name: the same and clang-tidy
        entry: tools/lint
        language: script
        pass_filenames: false
        stages: [pre-push]
