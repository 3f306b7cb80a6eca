# Run by `make dist`, which sets the variables, and stages under bin/stage what files.sh installs beside the programs.
version: 2
project_name: probemesh
dist: bin/release

# Every build is a snapshot, so that one with no tag or no remote is made the same way, and nothing is published.
snapshot:
  version_template: "{{ .Env.RELEASE }}"

builds:
  - &program
    id: ctl
    main: ./ctl
    binary: bin/probemeshctl
    targets: [linux_amd64, linux_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [grpcnotrace]
    ldflags: ["{{ .Env.GO_LDFLAGS }}"]
    mod_timestamp: "{{ .Env.SOURCE_DATE_EPOCH }}"
  - {<<: *program, id: ctl-macos, targets: [darwin_amd64, darwin_arm64]}
  - {<<: *program, id: agent, main: ./agent, binary: bin/probemesh-agent}
  - {<<: *program, id: server, main: ./server, binary: bin/probemesh-server}

archives:
  - id: linux
    ids: [ctl, agent, server]
    wrap_in_directory: true
    builds_info: &fixed {owner: root, group: root, mtime: "{{ .Env.RELEASE_DATE }}"}
    files:
      - {src: bin/stage/linux/usr/local/bin/kubectl-probemesh, dst: bin/kubectl-probemesh, info: *fixed}
      - {src: bin/stage/linux/usr/local/lib, dst: lib, info: *fixed}
      - {src: bin/stage/linux/usr/local/share, dst: share, info: *fixed}
  - id: macos
    ids: [ctl-macos]
    wrap_in_directory: true
    builds_info: *fixed
    files:
      - {src: bin/stage/probemeshctl/usr/bin/kubectl-probemesh, dst: bin/kubectl-probemesh, info: *fixed}
      - {src: bin/stage/probemeshctl/usr/lib, dst: lib, info: *fixed}
      - {src: bin/stage/probemeshctl/usr/share, dst: share, info: *fixed}
  # krew refuses an archive that holds a symbolic link, and makes the link kubectl-probemesh itself.
  - id: krew
    ids: [ctl, ctl-macos]
    name_template: "kubectl-probemesh_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    builds_info: *fixed
    files:
      - {src: bin/stage/probemeshctl/usr/lib, dst: lib, info: *fixed}
      - {src: bin/stage/probemeshctl/usr/share/doc/probemeshctl/copyright, dst: LICENSE, info: *fixed}
  # The one layer of the image.
  - id: layer
    ids: [ctl, agent, server]
    formats: [tar]
    name_template: "layer_{{ .Arch }}"
    wrap_in_directory: usr
    builds_info: *fixed
    files:
      - {src: bin/stage/probemeshctl/usr/share/doc/probemeshctl/copyright, dst: share/doc/probemesh/copyright, info: *fixed}

nfpms:
  - &package
    id: probemeshctl
    ids: [ctl]
    package_name: probemeshctl
    description: |-
      Check every network path between a cluster's nodes
      probemeshctl names the cause of each failure: the host, the interface or bond
      slave, the direction, the rule. It comes with the agents that --ssh and --kube
      copy to hosts on which nothing is installed. It is also kubectl probemesh.
    formats: [deb, rpm]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The probemesh authors
    homepage: &homepage https://github.com/probemesh/probemesh
    license: Apache-2.0
    section: net
    priority: optional
    bindir: /usr
    mtime: "{{ .Env.RELEASE_DATE }}"
    rpm: {buildhost: localhost}
    contents:
      - &lib {src: "bin/stage/{{ .PackageName }}/usr/lib", dst: /usr/lib, type: tree}
      - &share {src: "bin/stage/{{ .PackageName }}/usr/share", dst: /usr/share, type: tree}
      - &zsh # Debian's zsh looks elsewhere.
        src: "../site-functions/_{{ .PackageName }}"
        dst: "/usr/share/zsh/vendor-completions/_{{ .PackageName }}"
        type: symlink
        packager: deb
      - {src: probemeshctl, dst: /usr/bin/kubectl-probemesh, type: symlink}
    overrides:
      deb: {recommends: [openssh-client]}
      rpm: {recommends: [openssh-clients]}
  - <<: *package
    id: probemesh-agent
    ids: [agent]
    package_name: probemesh-agent
    description: |-
      Node agent of probemesh, which checks a cluster's network paths
      probemesh-agent gossips with the other agents, describes its host, and sends
      probes when probemeshctl or probemesh-server orders them.
    contents:
      - *lib
      - *share
      - *zsh
      - {dst: /etc/probemesh, type: dir}
      - {src: bin/stage/probemesh-agent/usr/share/probemesh/agent.env, dst: /etc/probemesh/agent.env, type: config|noreplace}
    scripts: &scripts
      postinstall: deploy/package/postinstall.sh
      preremove: "bin/stage/{{ .PackageName }}/preremove.sh"
    overrides: {}
  - <<: *package
    id: probemesh-server
    ids: [server]
    package_name: probemesh-server
    description: |-
      Server of probemesh, which checks a cluster's network paths
      probemesh-server carries out checks on request and on a schedule, keeps their
      history, and serves a web page and Prometheus metrics.
    contents:
      - *lib
      - *share
      - *zsh
      - {dst: /etc/probemesh, type: dir}
      - {src: bin/stage/probemesh-server/usr/share/probemesh/server.env, dst: /etc/probemesh/server.env, type: config|noreplace}
    scripts: *scripts
    overrides: {}

krews:
  - name: probemesh
    ids: [krew]
    homepage: *homepage
    url_template: "{{ .Env.RELEASE_URL }}/{{ .ArtifactName }}"
    short_description: Find why nodes or pods cannot reach each other
    description: |
      Checks every path between a cluster's nodes and pods in both directions, and
      names the cause of each failure: the host, the interface, the direction, the rule.
    caveats: It needs a namespace that admits pods on the host's network.

sboms:
  - artifacts: binary
    cmd: ../cyclonedx-gomod
    documents: ["{{ base .ArtifactName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}.cdx.json"]
    args: [bin, -json, -std, -noserial, -notimestamp, -version, "v{{ .Version }}", -output, $document, $artifact]

# `make dist` sums the files once the image is among them.
checksum:
  disable: true
release:
  disable: true
