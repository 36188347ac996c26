version: "2"

run:
  # Wait for another instance to release the lock file, instead of failing.
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - asasalint # a slice passed where its elements were meant
    - bidichk # invisible direction marks in source
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint # comparisons and wrapping that break errors.Is
    - gocheckcompilerdirectives # a misspelt //go: line is silently ignored
    - nilnesserr
    - nolintlint
    - reassign
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
      # The code is linted once per system and build tag; a directive may matter in only one.
      allow-unused: true
    staticcheck:
      checks: [all, -QF*, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022]
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      # Outside tests a dropped Close can lose data, so there it is written `_ = f.Close()`.
      - path: _test\.go
        linters: [errcheck]
        text: "Close` is not checked"

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
