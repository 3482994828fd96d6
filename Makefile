VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/towline-dev/towline/internal/text/version.stamped=$(VERSION)
BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)'
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
GOLANGCI_VERSION := 2.12.2
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)
TESTFLAGS ?=
BENCHFLAGS ?=

.PHONY: build demo test bench lint compat cross dist wheels clean

build:
	$(BUILD) -o bin/ ./cmd/...

demo:
	@scripts/install-needs demo
	$(BUILD) -o bin/ ./cmd/towline ./cmd/towline/internal/demo/scripted-agent
	@scripts/demo

# install-needs puts Node there if the system's is too old.
test: export PATH := $(CURDIR)/.tools/node/bin:$(PATH)
test:
	@scripts/install-needs test
	go test -timeout 20m $(TESTFLAGS) ./...
	cd examples && go test -count=1 ./...
	scripts/python-check test

bench:
	@scripts/install-needs bench
	$(BUILD) -o bin/ ./cmd/...
	bin/towline-bench --chart bin/bench.svg $(BENCHFLAGS)

lint: $(GOLANGCI)
	@unformatted=$$(git ls-files -co --exclude-standard '*.go' | xargs gofmt -l); \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted"; exit 1; fi
	go vet ./...
	$(GOLANGCI) run ./...
	cd examples && go vet ./... && ../$(GOLANGCI) run ./...
	scripts/python-check lint

$(GOLANGCI):
	@scripts/install-linter $(GOLANGCI_VERSION) $@

compat:
	scripts/check-api

cross:
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build ./...

DIST ?= dist
dist:
	@LDFLAGS='$(LDFLAGS)' scripts/dist $(DIST) $(VERSION) $(PLATFORMS)

wheels:
	scripts/python-check dist $(DIST) $(VERSION) $(PLATFORMS)

clean:
	rm -rf bin dist .tools
