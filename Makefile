# Passed to go test, as in `make test TESTFLAGS='-race -run Shared'`.
TESTFLAGS ?=
# How long `make soak` inflicts faults, and the seed of their order; 0 picks one and prints it.
DURATION ?= 10m
SEED ?= 0
# How often `make bench-failover` sends each signal to each service.
ROUNDS ?= 10
# Which measures `make bench` takes, and the path of a Kueue binary to take them of too. Its release's
# manifests.yaml must be beside it, or be named.
BENCH ?= .
KUEUE ?=
KUEUE_MANIFESTS ?=
FUZZTIME ?= 30s
# What `make dist` and `make image` build. The version is the commit's tag, or else a pseudo-version.
VERSION ?= $(shell go run -buildvcs=true ./hack/version)
ARCHITECTURES ?= amd64 arm64
IMAGE ?= usher
# Passed to docker build, as in `make image IMAGEFLAGS='--platform linux/amd64,linux/arm64 --push'`.
IMAGEFLAGS ?=

# The packages whose tests compute for long, and never wait or read a real clock.
COMPUTE := usher.dev/usher/libs/scheduler usher.dev/usher/tests/simulation

.PHONY: help run build dist image test test-compose test-servers test-compute test-short soak bench bench-failover lint fuzz fixture generate check-generated clean kwok

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

run: build kwok ## Try Usher on a simulated cluster, until Ctrl-C
	@go build -o .cache/demo/demo ./tools/demo
	@exec hack/with servers .cache/demo/demo

build: ## Build bin/usher, and the links that make it a kubectl plugin
	@echo "Building bin/usher; the first build takes a few minutes"
	@go build -o bin/usher ./cmd/usher
	@ln -sf usher bin/kubectl-usher && ln -sf usher bin/kubectl_complete-usher

dist: ## Build release archives and their checksums, in dist/
	@VERSION=$(VERSION) hack/dist $(ARCHITECTURES)

image: ## Build the container image
	docker build --build-arg VERSION=$(VERSION) --build-arg GO_IMAGE --tag $(IMAGE) $(IMAGEFLAGS) .

test: build kwok ## Run every test, against real NATS, Postgres and Kubernetes
	@$(MAKE) --no-print-directory --keep-going --jobs=2 test-servers test-compute

# Tests make much garbage and keep little.
test-servers test-compute: export GOGC ?= 400

# `work` is every module of go.work, where ./... would be the root module alone. Results are not
# cached, because Go cannot see that a program which a test runs has changed.
test-servers:
	packages=$$(go list work) && RIG_USHER="$$PWD/bin/usher" hack/with servers hack/with browser hack/with pooler hack/with helm \
		go test -count=1 -timeout=15m $(TESTFLAGS) $$(echo "$$packages" | grep -vxF $(COMPUTE:%=-e %))

# They get the processor while the others wait for their servers, so they may be the last to end.
test-compute:
	nice -n 19 go test -count=1 -timeout=40m $(TESTFLAGS) $(COMPUTE)

test-short: ## Run the tests that need no other program
	go test $(TESTFLAGS) ./...

test-compose: ## Build the image, run compose.yaml, and test the stores in containers
	tests/compose/run $(TESTFLAGS)

# It needs no timeout, since each of its waits has one. Every process's log is kept in .cache/soak.
soak: build kwok ## Inflict faults on real processes under load, for ten minutes
	rm -rf .cache/soak && mkdir -p .cache/soak
	RIG_USHER="$$PWD/bin/usher" hack/with servers go test -count=1 -timeout=0 -v -artifacts -outputdir "$$PWD/.cache/soak" \
		./tests/faults -run TestThreeNATSNodes -soak $(DURATION) -seed $(SEED)

bench: build ## Measure speed and memory against their targets, beside Kueue if KUEUE names its binary
	RIG_USHER="$$PWD/bin/usher" hack/with servers go test -timeout=0 ./tests/bench -run '^$$' -bench '$(BENCH)' -benchtime 1x \
		-kueue '$(abspath $(KUEUE))' -kueue-manifests '$(abspath $(KUEUE_MANIFESTS))' $(TESTFLAGS)

bench-failover: build kwok ## Measure how soon Jobs start again after a leader is killed or frozen
	RIG_USHER="$$PWD/bin/usher" hack/with servers go test -timeout=0 ./tests/faults -run '^$$' -bench Failover -benchtime $(ROUNDS)x

lint: ## Run go vet, golangci-lint, buf lint, and buf breaking against every release
	go vet -tags compose work
	hack/with golangci-lint golangci-lint run ./... ./tests/... ./tools/...
	hack/with buf buf lint
	for release in tests/releases/testdata/*/proto.binpb.gz; do hack/with buf buf breaking --against "$$release" || exit; done

fuzz: ## Fuzz the readers of exports, records and traces, each for FUZZTIME
	for package in ./libs/archive ./libs/audit ./libs/state ./libs/swf; do \
		for target in $$(go test $$package -list '^Fuzz' | grep '^Fuzz'); do \
			go test $$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x || exit; \
		done; \
	done

fixture: build kwok ## Keep what this release stores, in tests/releases/testdata/RELEASE
	@test -n "$(RELEASE)" || { echo "Name it, as in: make fixture RELEASE=2" >&2; exit 2; }
	RIG_USHER="$$PWD/bin/usher" hack/with servers hack/with buf go test -count=1 ./tests/releases -add $(RELEASE)

generate: ## Regenerate the protobuf code, the CRDs, the plain manifests and the OpenAPI document
	hack/generate

check-generated: ## Fail if `make generate` would change anything
	hack/check-generated

clean: ## Remove what was built and installed
	rm -rf bin dist .cache

# The local cluster would build it on demand, but in silence and against a deadline.
kwok:
	@echo "Building kwok, which simulates nodes"
	@go tool -n kwok >/dev/null
