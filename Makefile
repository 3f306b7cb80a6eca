# `make help` lists the targets. They need only Go and make; `dist` also needs Linux and git.

GO      ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
# The packages and the extra flags for `make test`, as in PACKAGES=./internal/test/e2e TESTFLAGS='-run LACP'.
PACKAGES  ?= ./...
TESTFLAGS ?=
# How long `make fuzz` runs each target.
FUZZTIME  ?= 10s
# The processors for `make agents`, by their names in Go.
ARCHES ?= amd64 arm64
# For `make install`: where the files are to stand, a folder to stage them under, and how to become root for the copy.
PREFIX  ?= /usr/local
DESTDIR ?=
SUDO    ?=
# For `make dist`: the release tool, which takes minutes to compile unless you name an installed one of this version,
# and the folder from which krew is to fetch the archives.
GORELEASER  ?= $(GO) run github.com/goreleaser/goreleaser/v2@v2.11.2
RELEASE_URL ?= https://github.com/probemesh/probemesh/releases/download/$(VERSION)
# For `make bench`: which benchmarks, how many runs of each, and the hosts of AllPairs and of Agent.
BENCH   ?= .
RUNS    ?= 3
HOSTS   ?= 100
MEMBERS ?= 250
# The property tests draw the same cases every time, unless this is changed. Zero is a random seed.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE ?= true

BUILD_DIR := bin
FLAGS   := -trimpath -tags grpcnotrace
STATIC  := CGO_ENABLED=0 $(GO) build $(FLAGS)
SUMMARY := ./internal/test/lab/testsummary
LDFLAGS  = -s -w -X github.com/probemesh/probemesh/internal/base/version.stamped=$(VERSION)
BUF     := $(GO) tool -modfile=proto/tools/buf.mod buf
LINTER  := $(GO) tool -modfile=proto/tools/lint.mod golangci-lint
PROGRAMS := probemeshctl probemesh-agent probemesh-server
FILES    = BUILD_DIR='$(BUILD_DIR)' ARCHES='$(ARCHES)' deploy/package/files.sh
# A release takes its time from the commit, so that the commit always gives the same bytes.
COMMITTED    = $(or $(SOURCE_DATE_EPOCH),$(shell git log -1 --format=%ct),$(error Outside a git checkout, set SOURCE_DATE_EPOCH and VERSION))
RELEASE      = $(shell deploy/package/version.sh '$(VERSION)' $(COMMITTED))
RELEASE_DATE = $(shell date -u -d @$(COMMITTED) +%FT%TZ)
IMAGE       := ocidir://bin/release/image
# regctl spells this variable without its H.
REGCTL       = SOURCE_DATE_EPOC=$(COMMITTED) bin/regctl
# The race detector needs a C compiler, without which Go turns cgo off.
RACE     = $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

.PHONY: build agents install uninstall dist stage manual test test-tools test-all test-dist test-long test-kubelets fuzz bench demo generate baseline lint clean help

build: ## Write the three programs to bin/
	$(STATIC) -ldflags '$(LDFLAGS)' -o $(BUILD_DIR)/probemesh-agent ./agent
	$(STATIC) -ldflags '$(LDFLAGS)' -o $(BUILD_DIR)/probemesh-server ./server
	$(STATIC) -ldflags '$(LDFLAGS)' -o $(BUILD_DIR)/probemeshctl ./ctl

agents: $(ARCHES:%=agent-%) ## Write an agent for each processor to bin/, for probemeshctl --ssh to copy

agent-%:
	GOOS=linux GOARCH=$* $(STATIC) -ldflags '$(LDFLAGS)' -o $(BUILD_DIR)/probemesh-agent-linux-$* ./agent

install: build agents ## Install under PREFIX, staged in DESTDIR; with SUDO=sudo only the copy runs as root
	$(SUDO) env PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' $(FILES) install $(PROGRAMS)

uninstall: ## Remove what `make install` put there
	$(SUDO) env PREFIX='$(PREFIX)' DESTDIR='$(DESTDIR)' $(FILES) uninstall $(PROGRAMS)

# GoReleaser's archives list the programs in the order in which they were built, so it builds one at a time.
dist: stage ## Write archives, packages, the image, the krew manifest, SBOMs and checksums to dist/
	$(GO) build -modfile=proto/tools/dist.mod -o bin/ tool
	RELEASE='$(RELEASE)' RELEASE_URL='$(RELEASE_URL)' GO_LDFLAGS='$(LDFLAGS)' SOURCE_DATE_EPOCH=$(COMMITTED) RELEASE_DATE=$(RELEASE_DATE) \
		$(GORELEASER) release --config deploy/package/goreleaser.yaml --snapshot --clean --parallelism 1
	for arch in amd64 arm64; do \
		$(REGCTL) image create $(IMAGE):$$arch --platform linux/$$arch --created $(RELEASE_DATE) && \
		$(REGCTL) image mod $(IMAGE):$$arch --replace --layer-add tar=bin/release/layer_$$arch.tar \
			--env PATH=/usr/bin --user 65532:65532 --config-cmd '["probemesh-agent"]' \
			--label org.opencontainers.image.version=$(RELEASE) || exit 1; \
	done
	$(REGCTL) index create $(IMAGE):local --ref $(IMAGE):amd64 --ref $(IMAGE):arm64
	rm -rf dist && mkdir dist
	$(REGCTL) image export --name localhost/probemesh:local $(IMAGE):local dist/probemesh_$(RELEASE)_oci.tar
	cd bin/release && mv *.tar.gz *.deb *.rpm *.cdx.json krew/probemesh.yaml ../../dist
	cd dist && export LC_ALL=C && sha256sum -- * >../bin/SHA256SUMS && mv ../bin/SHA256SUMS .

# What `make install` would put down, for the Linux archive and for each package.
stage: build agents
	rm -rf bin/stage
	PREFIX=/usr/local DESTDIR=bin/stage/linux $(FILES) install $(PROGRAMS)
	for program in $(PROGRAMS); do \
		PREFIX=/usr DESTDIR=bin/stage/$$program $(FILES) install $$program && \
		sed "s/@UNIT@/$$program.service/" deploy/package/preremove.sh >bin/stage/$$program/preremove.sh || exit 1; \
	done
	find bin/stage -exec touch --no-dereference --date=$(RELEASE_DATE) {} +

# These flags are those of `build`, so that nothing is compiled twice.
test: build ## Run the tests that need no QEMU, and name those that were skipped; with CI=true a skip is a failure
	CGO_ENABLED=0 PROBEMESH_LAB_BIN='$(abspath $(BUILD_DIR))' $(GO) run $(FLAGS) $(SUMMARY) \
		$(GO) test $(FLAGS) -json -short -count=1 -timeout=15m $(TESTFLAGS) $(PACKAGES)

test-tools: ## Install the programs that the tests need; for root on Debian
	.ci/tools

test-all: test-tools ## Install those, and run `make test` with no skip allowed
	CI=true $(MAKE) --no-print-directory test

test-dist: dist ## Install each form of the release in a throw-away root, and have it diagnose a fault; for root
	CGO_ENABLED=0 PROBEMESH_LAB_BIN='$(abspath $(BUILD_DIR))' CI=true $(GO) run $(FLAGS) $(SUMMARY) \
		$(GO) test -trimpath -tags grpcnotrace,dist -json -count=1 $(TESTFLAGS) ./internal/test/e2e/install/release

test-long: ## Run every test, with bonds in QEMU and with the race detector
	@$(if $(RACE),,echo 'cgo is off or there is no C compiler, so the race detector is not used.')
	$(GO) run $(SUMMARY) $(GO) test -json $(RACE) -count=1 -timeout=45m $(TESTFLAGS) $(PACKAGES)

test-kubelets: build ## Run probemeshctl --kube and the manifests on real kubelets, in QEMU; CONTRIBUTING.md says what that needs
	CGO_ENABLED=0 PROBEMESH_LAB_BIN='$(abspath $(BUILD_DIR))' $(GO) test -trimpath -tags grpcnotrace,kubernetes -v -count=1 -timeout=80m \
		$(TESTFLAGS) ./internal/test/e2e/kubelets

fuzz: ## Run each fuzz target of PACKAGES for FUZZTIME; `make test` runs only their seeds
	@$(GO) list -f '{{.Dir}}' $(PACKAGES) | while read -r dir; do \
		for target in $$(grep -hos '^func Fuzz[A-Za-z0-9_]*' "$$dir"/*_test.go | cut -c6-); do \
			echo "$$target in $$dir"; \
			$(GO) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$$dir" || exit 1; \
		done; \
	done

bench: build ## Measure the figures of docs/performance.md, as in BENCH=AllPairs HOSTS=250
	$(STATIC) -o $(BUILD_DIR)/bare ./internal/test/lab/bench/bare
	HOSTS=$(HOSTS) MEMBERS=$(MEMBERS) ARP_LIMIT=$$(cat /proc/sys/net/ipv4/neigh/default/gc_thresh3 2>/dev/null) \
		CGO_ENABLED=0 PROBEMESH_LAB_BIN='$(abspath $(BUILD_DIR))' \
		$(GO) test -trimpath -p 1 -run '^$$' -bench '$(BENCH)' -benchtime $(RUNS)x -timeout 2h ./internal/test/lab/... ./internal/spec/plan ./server/internal/history

demo: build ## Plant faults in a lab of real agents, and show what probemeshctl makes of them
	@CGO_ENABLED=0 PROBEMESH_LAB_BIN='$(abspath $(BUILD_DIR))' $(GO) run -trimpath ./internal/test/lab/demo

generate: ## Write gen/ from proto/
	$(BUF) generate

manual: ## Write the man pages and the reference in docs/ from the code
	$(GO) test -p 1 -count=1 -run TestManualIsCurrent ./ctl/internal/cli ./agent ./server \
		./internal/model/finding ./internal/spec ./server/internal/metrics -update-manual

baseline: ## Record the API, commands, flags, codes, metrics and routes as released, unless one was broken
	$(BUF) breaking --against proto/released.binpb
	$(GO) test -count=1 ./internal/test/e2e/compat -run NamesOnlyGrow -record
	$(BUF) build --exclude-source-info --output proto/released.binpb

lint: ## Check the API, gen/ and the Go code
	$(BUF) lint
	$(BUF) breaking --against proto/released.binpb
	$(BUF) format --diff --exit-code
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(BUF) generate --output "$$fresh" && \
		{ diff -ru gen "$$fresh/gen" || { echo 'gen/ is out of date; run `make generate`.'; exit 1; }; }
	$(GO) vet ./...
	$(LINTER) run ./...
	GOOS=darwin GOARCH=arm64 $(STATIC) -o /dev/null ./ctl

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
