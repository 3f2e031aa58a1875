version: "2"
run:
  build-tags: [acceptance, formats, kconfig, lint, mutants, oracle, patches, survey, systems, tlscoverage, tlsmodel]
linters:
  default: standard
  enable: [bodyclose, errorlint, exhaustive, gocritic, gocyclo, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    errcheck:
      # Deferred clean-up of what was only read, or of scratch that the cache sweeps.
      exclude-functions:
        - (*os.File).Close
        - (*os.Root).Close
        - (*debug/elf.File).Close
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*io.PipeReader).Close
        - (*net.UnixListener).Close
        - (*github.com/gofrs/flock.Flock).Close
        - (*github.com/moby/moby/client.Client).Close
        - os.Remove
        - os.RemoveAll
    exhaustive:
      default-signifies-exhaustive: true
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 120
      tab-width: 4
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega, github.com/abilab-dev/abilab/harness]
  exclusions:
    rules:
      - linters: [revive]
        text: dot-imports
        path: (^suites/|_test\.go$)
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
