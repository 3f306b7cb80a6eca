version: "2"

run:
  tests: true
  build-tags: [kubernetes, dist]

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
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # No stage imports a later one: base, model, spec, check, diagnose, and then run and report side by side.
        # Tests may, to try a stage through the whole diagnosis. The longer of an allowed and a denied prefix wins.
        base:
          files: ['${base-path}/internal/base/**', '!${base-path}/internal/base/command/*', '!$test']
          list-mode: lax
          deny: &project
            - {pkg: github.com/probemesh/probemesh/internal/, desc: a stage imports only itself and earlier stages}
          allow:
            - github.com/probemesh/probemesh/internal/base
        model:
          files: ['${base-path}/internal/model/**', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/model
        spec:
          files: ['${base-path}/internal/spec/**', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/model
            - github.com/probemesh/probemesh/internal/spec
        check:
          files: ['${base-path}/internal/check/**', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/model
            - github.com/probemesh/probemesh/internal/spec
            - github.com/probemesh/probemesh/internal/check
        diagnose:
          files: ['${base-path}/internal/diagnose/**', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/model
            - github.com/probemesh/probemesh/internal/spec
            - github.com/probemesh/probemesh/internal/check
            - github.com/probemesh/probemesh/internal/diagnose
        run:
          files: ['${base-path}/internal/run/**', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/model
            - github.com/probemesh/probemesh/internal/spec
            - github.com/probemesh/probemesh/internal/check
            - github.com/probemesh/probemesh/internal/diagnose
            - github.com/probemesh/probemesh/internal/run
            - github.com/probemesh/probemesh/internal/transport
        report:
          files: ['${base-path}/internal/report/**', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/model
            - github.com/probemesh/probemesh/internal/spec
            - github.com/probemesh/probemesh/internal/check
            - github.com/probemesh/probemesh/internal/diagnose
            - github.com/probemesh/probemesh/internal/report
        # Transport stands apart from the stages. base/command needs it to hide tokens in errors.
        transport:
          files: ['${base-path}/internal/transport/**', '${base-path}/internal/base/command/*', '!$test']
          list-mode: lax
          deny: *project
          allow:
            - github.com/probemesh/probemesh/internal/base
            - github.com/probemesh/probemesh/internal/transport
        product:
          files: [$all, '!$test', '!${base-path}/internal/test/**']
          list-mode: lax
          deny:
            - {pkg: github.com/probemesh/probemesh/internal/test, desc: the programs hold no test code}
        # A pure package imports only other pure packages, and libraries that compute.
        pure:
          files:
            - '${base-path}/internal/{model,check,diagnose}/**'
            - '${base-path}/internal/base/{disjoint,each,secret,shell,spans,words}/*'
            - '${base-path}/internal/spec/{plan,roster}/*'
            - '${base-path}/internal/run/{budget,pace,round}/*'
            - '${base-path}/internal/run/onlink/onlink.go' # The rest reads the kernel's tables.
            - '${base-path}/internal/report/{diff,page,render,stored}/*'
            - '${base-path}/agent/internal/wire/*'
            - '!$test'
          list-mode: strict
          allow: [
            bufio, bytes, cmp, crypto/sha256, crypto/x509, embed, encoding, errors, fmt, hash, html, io$, iter, maps,
            math$, math/big, math/bits, net$, net/netip, net/url, regexp, slices, strconv, strings, sync, time, unicode,
            github.com/gopacket/gopacket$, github.com/gopacket/gopacket/layers, github.com/gopacket/gopacket/pcapgo,
            github.com/mattn/go-runewidth,
            github.com/probemesh/probemesh/gen,
            github.com/probemesh/probemesh/internal/base/disjoint,
            github.com/probemesh/probemesh/internal/base/each,
            github.com/probemesh/probemesh/internal/base/secret,
            github.com/probemesh/probemesh/internal/base/shell,
            github.com/probemesh/probemesh/internal/base/spans,
            github.com/probemesh/probemesh/internal/base/words,
            github.com/probemesh/probemesh/internal/model,
            github.com/probemesh/probemesh/internal/spec/plan,
            github.com/probemesh/probemesh/internal/spec/roster,
            github.com/probemesh/probemesh/internal/check,
            github.com/probemesh/probemesh/internal/diagnose,
            github.com/probemesh/probemesh/internal/run/budget,
            github.com/probemesh/probemesh/internal/run/onlink,
            github.com/probemesh/probemesh/internal/run/pace,
            github.com/probemesh/probemesh/internal/run/round,
            github.com/probemesh/probemesh/internal/report/diff,
            github.com/probemesh/probemesh/internal/report/page,
            github.com/probemesh/probemesh/internal/report/render,
            github.com/probemesh/probemesh/internal/report/stored,
            golang.org/x/net/bpf, golang.org/x/net/http/httpproxy, golang.org/x/sys/unix, google.golang.org/protobuf,
          ]
    # What a pure package must not use of those libraries.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker|Local|LoadLocation|Time\.Local)|timestamppb\.Now)$
          msg: a pure package takes the time from the report
        - pattern: ^net\.(Dial|Listen|Lookup|Resolve|DefaultResolver|Interface|File)
          msg: a pure package leaves the network to the agents and the coordinator
        - pattern: ^(print|println|fmt\.(Print|Scan).*)$
          msg: a pure package returns its text, or is given a writer
        - pattern: ^(httpproxy\.FromEnvironment|x509\.(SystemCertPool|Certificate\.Verify)|pcapgo\.NewEthernetHandle|onlink\.Read)$
          msg: a pure package does not ask the system
        - pattern: ^unix\.[A-Z][a-z]
          msg: a pure package takes only constants from here
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - os.RemoveAll
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
      # Nothing can be done about a socket that fails to close. Code that writes a file checks.
      - linters: [errcheck]
        text: 'Error return value of `.*Close` is not checked'
      # forbidigo is for the pure packages, which depguard lists too.
      - linters: [forbidigo]
        path-except: ^(internal/(model|check|diagnose|base/(disjoint|each|secret|shell|spans|words)|spec/(plan|roster)|run/(budget|pace|round)|report/(diff|page|render|stored))/|internal/run/onlink/onlink\.go|agent/internal/wire/)
      - linters: [forbidigo]
        path: _test\.go$
      - linters: [forbidigo]
        source: unix\.SockFilter # a plain struct

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/probemesh/probemesh]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
