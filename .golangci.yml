version: "2"

run:
  tests: true
  build-tags: [kubernetes]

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
    # A pure package imports only other pure packages, and libraries that compute.
    depguard:
      rules:
        pure:
          files:
            - '**/internal/{budget,diagnose,diff,evidence,pace,page,plan,ration,render,roster,topology,trace}/*.go'
            - '**/internal/{disjoint,each,port,secret,shell,spans,wire,words}/*.go'
            - '!$test'
          list-mode: strict
          allow: [
            bufio, bytes, cmp, crypto/sha256, crypto/x509, embed, encoding, errors, fmt, hash, html, io$, iter, maps,
            math$, math/big, math/bits, net$, net/netip, net/url, regexp, slices, strconv, strings, sync, time, unicode,
            github.com/gopacket/gopacket$, github.com/gopacket/gopacket/layers, github.com/gopacket/gopacket/pcapgo,
            github.com/mattn/go-runewidth,
            github.com/probemesh/probemesh/gen,
            github.com/probemesh/probemesh/internal/diagnose,
            github.com/probemesh/probemesh/internal/report/diff,
            github.com/probemesh/probemesh/internal/base/disjoint,
            github.com/probemesh/probemesh/internal/base/each,
            github.com/probemesh/probemesh/internal/model/evidence,
            github.com/probemesh/probemesh/internal/run/pace,
            github.com/probemesh/probemesh/internal/report/page,
            github.com/probemesh/probemesh/internal/spec/plan,
            github.com/probemesh/probemesh/internal/model/port,
            github.com/probemesh/probemesh/internal/report/render,
            github.com/probemesh/probemesh/internal/spec/roster,
            github.com/probemesh/probemesh/internal/base/secret,
            github.com/probemesh/probemesh/internal/base/shell,
            github.com/probemesh/probemesh/internal/base/spans,
            github.com/probemesh/probemesh/internal/model/topology,
            github.com/probemesh/probemesh/internal/trace,
            github.com/probemesh/probemesh/internal/base/words,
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
        - pattern: ^(httpproxy\.FromEnvironment|x509\.(SystemCertPool|Certificate\.Verify)|pcapgo\.NewEthernetHandle)$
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
        path-except: internal/(budget|diagnose|diff|evidence|pace|page|plan|render|roster|topology|trace|disjoint|each|port|spans|wire|words)/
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
