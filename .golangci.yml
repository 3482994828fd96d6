version: "2"
linters:
  default: standard
  exclusions:
    presets:
      # Unchecked Close, Remove and Print calls.
      - std-error-handling
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-serial-runners: true
