VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/towline-dev/towline/internal/text/version.stamped=$(VERSION)
# Whatever does not need the race detector compiles as a release does, so that one build cache serves it all.
AS_RELEASED := CGO_ENABLED=0 GOFLAGS='-trimpath $(shell go env GOFLAGS)'
BUILD := $(AS_RELEASED) go build -ldflags '$(LDFLAGS)'
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
GOLANGCI_VERSION := 2.12.2
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)
TESTFLAGS ?=
BENCHFLAGS ?=

.PHONY: build demo test test-examples test-python needs compile test-cluster bench lint lint-go lint-python compat cross dist wheels clean

build:
	$(BUILD) -o bin/ ./cmd/...

demo:
	@scripts/install-needs demo
	$(BUILD) -o bin/ ./cmd/towline ./cmd/towline/internal/demo/scripted-agent
	@scripts/demo

# install-needs puts Node there if the system's is too old.
test needs bench: export PATH := $(CURDIR)/.tools/node/bin:$(PATH)
# The tests spend much of their time waiting, so more packages run at once than a small machine has cores.
# Several of them build the commands, and without "compile" each would compile everything for itself.
test: needs compile
	go test -p 4 -timeout 20m $(TESTFLAGS) ./...
	$(MAKE) --jobs=2 test-examples test-python

test-examples:
	cd examples && $(AS_RELEASED) go test -count=1 ./...

test-python:
	scripts/python-check test

needs:
	@scripts/install-needs test

compile:
	$(AS_RELEASED) go build ./cmd/...

test-cluster:
	deploy/test/run

bench:
	@scripts/install-needs bench
	$(BUILD) -o bin/ ./cmd/...
	bin/towline-bench --chart bin/bench.svg $(BENCHFLAGS)

lint: lint-go lint-python

lint-go: $(GOLANGCI)
	@unformatted=$$(git ls-files -co --exclude-standard '*.go' | xargs gofmt -l); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	$(AS_RELEASED) $(GOLANGCI) run ./...
	cd examples && $(AS_RELEASED) ../$(GOLANGCI) run ./...

lint-python:
	scripts/python-check lint

$(GOLANGCI):
	@scripts/install-linter $(GOLANGCI_VERSION) $@

compat:
	$(AS_RELEASED) scripts/check-api

# Nothing is kept of these builds, so they skip the optimiser, which is much of their time.
cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -gcflags='all=-N -l -dwarf=false' ./...

DIST ?= dist
dist:
	@LDFLAGS='$(LDFLAGS)' scripts/dist $(DIST) $(VERSION) $(PLATFORMS)

wheels:
	scripts/python-check dist $(DIST) $(VERSION) $(PLATFORMS)

clean:
	rm -rf bin dist .tools
