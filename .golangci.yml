version: "2"

run:
  timeout: 15m
  build-tags: [compose]
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # The core is a pure function of the log. These two rules keep I/O, the clock, and
    # arithmetic whose last bit depends on the processor out of it.
    depguard:
      rules:
        core:
          files:
            - "**/libs/{state,quota,fairshare,scheduler,forecast,timeline,replay,audit,whatif}/**"
            - "!$test"
          deny:
            - { pkg: github.com/nats-io, desc: the core does no I/O }
            - { pkg: github.com/jackc, desc: the core does no I/O }
            - { pkg: k8s.io/client-go, desc: the core does no I/O }
            - { pkg: net, desc: the core does no I/O }
            - { pkg: os, desc: the core does no I/O }
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: the core takes its time from the log
        - pattern: ^math\.(Exp|Exp2|Pow|FMA)$
          msg: replay must give the same bits on every processor
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
      - linters: [forbidigo]
        path-except: ^libs/(state|quota|fairshare|scheduler|forecast|timeline|replay|audit|whatif)/
      - linters: [forbidigo]
        path: _test\.go$
      # A deferred Close has nobody to report to. Where its error matters, call it outright.
      - linters: [errcheck]
        source: ^\s*defer .*\.Close\(.*\)

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [usher.dev/usher]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
